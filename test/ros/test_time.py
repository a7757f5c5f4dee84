"""Bags that loop, late images and clocks that step, over real ROS, with scripted poses."""

import json

import numpy as np
import pytest
from support import ros
from support.ros_script import BASE_FROM_CAMERA, PERIOD_NS, URDF, map_from_base, stamp_of

from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.messages import stamp_ns


def test_a_bag_that_loops_starts_a_run_with_the_same_mounts_and_a_late_image_does_not(
    scripted, script, tmp_path
):
    robot = scripted("-p", f"out:={tmp_path / 'out'}")
    robot.mount(URDF)
    robot.play([0, 1, 2, 3, 5, 6, 4, 7])
    assert robot.vehicle.stamps("wat3r/odometry") == [stamp_of(i) for i in (0, 1, 2, 3, 5, 6, 7)]
    assert robot.vehicle.status["run"] == "1"

    robot.play(range(6))
    assert [frame.stamp_ns for frame in script.runs[1]] == [stamp_of(i) for i in range(6)]
    assert all(np.allclose(frame.base_from_camera, BASE_FROM_CAMERA) for frame in script.runs[1])
    assert robot.vehicle.call("wat3r/save").message.endswith("run-2")
    assert json.loads((tmp_path / "out/summary.json").read_text())["frames_read"] == 7


@pytest.mark.parametrize("step_ns", [3600 * NS_PER_S, -25 * PERIOD_NS])
def test_the_run_holds_when_the_vehicles_clock_steps(scripted, script, step_ns):
    robot = scripted()
    vehicle = robot.vehicle
    robot.mount(URDF)
    pressure = vehicle.advertise(ros.FluidPressure, "pressure", pause_s=0.1)
    for index in range(25):
        pressure.publish(ros.pressure(stamp_of(index)))
        robot.send(index)
        vehicle.pause(0.05)
    robot.play(
        range(25, 45), step_ns, lambda i: pressure.publish(ros.pressure(stamp_of(i) + step_ns))
    )

    (frames,) = script.runs
    gaps_ns = np.diff([frame.stamp_ns for frame in frames])
    assert len(frames) == 45 and PERIOD_NS <= gaps_ns.min() <= gaps_ns.max() < NS_PER_S
    assert abs(script.samples[-1].stamp_ns - frames[-1].stamp_ns) < NS_PER_S
    stamps = [stamp_of(index) + step_ns * (index >= 25) for index in range(45)]
    assert vehicle.stamps("wat3r/odometry") == vehicle.stamps("wat3r/points") == stamps
    assert np.allclose(robot.listener().lookup("map", "base_link", stamps[-1]), map_from_base(44))
    vehicle.wait(
        lambda: any(len(path.poses) == 45 for path in vehicle.heard["wat3r/path"]), "the path"
    )
    assert [stamp_ns(pose.header) for pose in vehicle.heard["wat3r/path"][-1].poses] == stamps
    assert "The camera's clock stepped by" in vehicle.status["warnings"]
    assert vehicle.status["level"] == ros.OK
