import numpy as np
import pytest
from support.sensor_messages import (
    MOUNTS,
    OPTICAL,
    hear,
    link,
    new_rig,
    ns,
    pose,
    pressure,
    show,
    sounding,
    tf,
    twist,
)

from wat3r_core.geometry import transform


def test_a_missing_mount_is_named_and_a_setting_gives_it():
    def echo(t):
        return sounding(t, 2, "/rangefinder")

    rig = new_rig()
    assert hear(rig, "range", echo) == []
    assert "'rangefinder'" in rig.warnings[0] and "range_mount" in rig.warnings[0]
    samples = hear(new_rig(range_mount="0.1 0 -0.2 0 90 0"), "range", echo)
    np.testing.assert_allclose(samples[0].ground_m, (0.1, 0, -2.2), atol=1e-9)


def test_a_setting_overrides_tf():
    samples = hear(new_rig(dvl_mount=[1, 0, 0, 0, 0, 90]), "dvl", twist)
    np.testing.assert_allclose(samples[0].velocity_m_s, (0, 0.5, 0), atol=1e-9)


@pytest.mark.parametrize("frame", ["", "odom"])
def test_no_frame_and_a_world_frame_are_not_mounts(frame):
    rig = new_rig()
    rig.add_tf(tf(link("odom", "base_link", pose(5))), static=False)
    assert hear(rig, "dvl", lambda t: twist(t, frame=frame)) == []
    assert "dvl_mount" in rig.warnings[0]


def test_another_name_for_the_body_is_pointed_out():
    mounts = tf(link("rov/base", "dvl", pose()), link("rov/base", "camera_optical", OPTICAL))
    lost, found = new_rig(mounts), new_rig(mounts, base_frame="/rov/base")
    assert (len(hear(lost, "dvl", twist)), len(hear(found, "dvl", twist))) == (0, 30)
    assert ["base_frame" in warning for warning in lost.warnings] == [True, True]


def test_samples_just_before_tf_static_are_no_fault():
    rig = new_rig(tf())
    assert (hear(rig, "dvl", twist, count=10), rig.warnings, rig.reports) == ([], (), ())
    rig.add_tf(MOUNTS, static=True)
    assert (len(hear(rig, "dvl", twist, start_s=1)), rig.warnings, rig.reports) == (30, (), ())


def test_only_a_camera_with_sensors_needs_a_mount():
    rig = new_rig(tf())
    assert all(show(rig, seconds) is None for seconds in range(5))
    assert rig.warnings == ()
    hear(rig, "pressure", pressure, start_s=5)
    (warning,) = rig.warnings
    assert "camera_mount" in warning


@pytest.mark.parametrize(
    ("mount", "ahead", "top"),
    [("0.3 0 0 0 0 0", (2.3, 0, 0), (0.3, 0, 1)), ("0.3 0 0 0 90 0", (0.3, 0, -2), (1.3, 0, 0))],
)
def test_camera_mount_has_x_along_the_view(mount, ahead, top):
    base_from_camera = show(new_rig(camera_mount=mount), 0)
    found = transform(base_from_camera, np.array([(0, 0, 2), (0, -1, 0)]))
    np.testing.assert_allclose(found, [ahead, top], atol=1e-9)


@pytest.mark.parametrize("pitch", [-30, 0, 45, 90])
@pytest.mark.parametrize("yaw", [0, 90, 180])
@pytest.mark.parametrize("is_optical", [False, True])
def test_a_frames_axes_are_told_without_its_name(pitch, yaw, is_optical):
    housing = pose(0.3, pitch=pitch, yaw=yaw)
    rig = new_rig(tf(link("base_link", "cam0", housing @ OPTICAL if is_optical else housing)))
    hear(rig, "pressure", pressure, count=2)
    np.testing.assert_allclose(show(rig, 0.3, "cam0"), housing @ OPTICAL, atol=1e-9)
    assert ["not an optical frame" in each for each in rig.warnings] == [True] * (not is_optical)


def test_a_wall_ahead_of_images_labelled_base_link_is_at_plus_x():
    wall = transform(show(new_rig(), 0, "base_link"), np.array([0, 0, 2]))
    np.testing.assert_allclose(wall, (2, 0, 0))


@pytest.mark.parametrize("frame", ["up_link", "up_optical"])
def test_names_settle_a_camera_that_looks_up(frame):
    housing = pose(pitch=-90)
    rig = new_rig(tf(link("base_link", "up_link", housing), link("up_link", "up_optical", OPTICAL)))
    np.testing.assert_allclose(show(rig, 0, frame), housing @ OPTICAL, atol=1e-9)


@pytest.mark.parametrize(("tf_off_s", "late_s"), [(0, 0), (3600, 0), (0, 0.15)])
def test_a_tilting_camera_is_looked_up_when_it_took_the_image(tf_off_s, late_s):
    rig = new_rig(tf(link("tilt", "camera_optical", OPTICAL)), camera_time_offset=-late_s)
    for seconds in np.arange(31) / 10:
        show(rig, seconds)
        joint = link("base_link", "tilt", pose(pitch=15 * seconds), seconds + tf_off_s)
        rig.add_tf(tf(joint), static=False, received_ns=ns(seconds))
    expected = pose(pitch=15 * (2.95 - late_s)) @ OPTICAL
    np.testing.assert_allclose(show(rig, 2.95), expected, atol=1e-6)


def test_our_own_recorded_tf_is_ignored():
    rig = new_rig(tf())
    rig.add_tf(tf(link("wat3r_map", "wat3r_camera", pose())), static=False)
    assert rig.tree.frames == set()
