import numpy as np
import pytest
from support.sensor_messages import (
    FRD,
    MOUNTS,
    dvl,
    hear,
    imu,
    link,
    new_rig,
    odometry,
    plain_twist,
    pose,
    pressure,
    sounding,
    tf,
    twist,
)

from wat3r_core.frames import Altitude, Velocity

LEVEL_FROM_BASE = pose(3, 4, -5, roll=10, pitch=-20, yaw=70)
NED_FROM_ENU = pose(roll=180, yaw=90)


def rig_with(frame, base_from_frame):
    return new_rig(tf(*MOUNTS.transforms, link("base_link", frame, base_from_frame)))


def assert_same_but_for_heading(found, expected):
    turn = found[:3, :3] @ expected[:3, :3].T
    np.testing.assert_allclose(turn[2], [0, 0, 1], atol=1e-9)
    if len(found) == 4:
        np.testing.assert_allclose(found[:3, 3], turn @ expected[:3, 3], atol=1e-9)


@pytest.mark.parametrize("mount", [pose(), FRD, pose(1, 2, 3, 40, 50, 60)])
@pytest.mark.parametrize("is_ned", [False, True])
def test_an_imu_gives_the_bases_attitude_in_either_convention(mount, is_ned):
    level_from_imu, rig = LEVEL_FROM_BASE @ mount, rig_with("imu", mount)
    reported = NED_FROM_ENU @ level_from_imu if is_ned else level_from_imu
    samples = hear(rig, "imu", lambda t: imu(t, reported, 9.8 * level_from_imu[2, :3], "imu"))
    assert len(samples) == 30
    assert_same_but_for_heading(samples[-1].level_from_base, LEVEL_FROM_BASE)
    assert ["NED" in warning for warning in rig.warnings] == [True] * is_ned


def test_a_vehicle_that_starts_upright_may_roll_over():
    assert len(hear(new_rig(), "imu", lambda t: imu(t, pose(roll=100 * t)))) == 30


def test_a_jolt_does_not_silence_an_imu():
    def jolted(t):
        return imu(t, pose(), (9.8, 0, 0) if t in (1.0, 1.1) else (0, 0, 9.8))

    assert len(hear(new_rig(), "imu", jolted)) == 30


@pytest.mark.parametrize(
    "message_at",
    [
        lambda t: twist(t, (0.5, 0.2, 0.1)),
        lambda t: twist(t, (0.5, 0.2, 0.1), variance=-1.0),
        lambda t: twist(t, (0.5, 0.2, 0.1), variance=99999.0),
        lambda t: plain_twist(t, (0.5, 0.2, 0.1), "/dvl"),
        lambda t: odometry(t, velocity=(0.5, 0.2, 0.1), child="dvl"),
        lambda t: odometry(t, velocity=(0.5, 0.2, 0.1), frame="dvl", child=""),
        lambda t: dvl(t, (0.5, 0.2, 0.1)),
        lambda t: dvl(t, (0.5, 0.2, 0.1), beam_velocities_valid=False),
        lambda t: dvl(t, (0.5, 0.2, 0.1), num_good_beams=0, velocity_mode=0),
    ],
)
def test_a_forward_right_down_dvl_in_every_form_and_with_placeholders(message_at):
    samples = hear(new_rig(range_topic="off"), "dvl", message_at)
    np.testing.assert_allclose([s.velocity_m_s for s in samples], [(0.5, -0.2, -0.1)] * 30)
    np.testing.assert_allclose(samples[0].position_m, (-0.2, 0, -0.1))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (lambda t: twist(t, variance=1e-4), lambda t: twist(t, variance=1e4)),
        (lambda t: twist(t, variance=1e-4), lambda t: twist(t, variance=-1.0)),
        (twist, lambda t: twist(t, (0, 0, 0))),
        (twist, lambda t: twist(t, (0.5, np.nan, 0))),
        (twist, lambda t: twist(t, [-32.768] * 3)),
        (dvl, lambda t: dvl(t, beam_velocities_valid=False)),
        (dvl, lambda t: dvl(t, num_good_beams=2)),
        (dvl, lambda t: dvl(t, velocity_mode=2)),
    ],
)
def test_a_dvl_without_lock_gives_nothing_until_it_has_it_again(good, bad):
    samples = hear(new_rig(range_topic="off"), "dvl", lambda t: bad(t) if 1 <= t < 2 else good(t))
    assert len(samples) == 20


def test_a_dvls_altitude_stands_in_only_for_a_missing_altimeter():
    alone, beside = new_rig(), new_rig()
    altitudes = [sample for sample in hear(alone, "dvl", dvl) if isinstance(sample, Altitude)]
    np.testing.assert_allclose([a.ground_m for a in altitudes], [(-0.2, 0, -2.6)] * 10, atol=1e-9)
    assert altitudes[0].source == "/dvl (altitude)"
    hear(beside, "range", sounding, count=2, start_s=-0.2)
    assert {type(sample) for sample in hear(beside, "dvl", dvl)} == {Velocity}


@pytest.mark.parametrize("limits", [(0.3, 30.0), (0.0, 0.0), (np.nan, np.inf)])
def test_a_range_lies_along_x(limits):
    samples = hear(new_rig(), "range", lambda t: sounding(t, 2, "/altimeter", limits))
    np.testing.assert_allclose([s.ground_m for s in samples], [(0.1, 0, -2.1)] * 30, atol=1e-9)


@pytest.mark.parametrize(
    ("frame", "odom_from_level", "child", "base_from_child"),
    [
        ("odom", pose(), "base_link", pose()),
        ("map", pose(), "ins", pose(1, 2, 3, 40, 50, 60)),
        ("odom_ned", NED_FROM_ENU, "base_link_frd", FRD),
        ("odom", NED_FROM_ENU, "base_link_frd", FRD),
    ],
)
def test_odometry_is_the_bases_with_z_up(frame, odom_from_level, child, base_from_child):
    reported = odom_from_level @ LEVEL_FROM_BASE @ base_from_child
    rig = rig_with("ins", base_from_child)
    samples = hear(rig, "odom", lambda t: odometry(t, reported, frame=frame, child=child))
    assert len(samples) == 30
    assert_same_but_for_heading(samples[-1].odom_from_base, LEVEL_FROM_BASE)


@pytest.mark.parametrize(
    ("kind", "message_at", "cause"),
    [
        ("imu", lambda t: imu(t, [0, 0, 0, 0]), "no orientation"),
        ("imu", lambda t: imu(t, [np.nan] * 4), "no orientation"),
        ("imu", lambda t: imu(t, pose(), variance=-1.0), "no orientation"),
        ("imu", lambda t: imu(t, pose(), (0, 0, -9.8)), "roll of 180"),
        ("imu", lambda t: imu(t, pose(), (0, 9.8, 0)), "which way is up"),
        ("imu", lambda t: imu(t, FRD), "upside down"),
        ("imu", lambda t: imu(t, FRD, (0, 0, -9.8)), "upside down"),
        ("pressure", lambda t: pressure(t, np.nan), "nan Pa"),
        ("pressure", lambda t: pressure(99), "keep pace"),
        ("dvl", lambda t: dvl(t, velocity_mode=2), "tracks the water"),
        ("dvl", lambda t: dvl(t, beam_velocities_valid=False, num_good_beams=0), "bottom lock"),
        *[
            ("range", lambda t, range_m=range_m: sounding(t, range_m), "limits")
            for range_m in (0, -1, 0.1, 30, 31, np.inf, np.nan)
        ],
        ("odom", lambda t: odometry(t, pose(np.inf)), "not finite"),
        ("odom", lambda t: odometry(t, frame="world_ned"), "odom_mount"),
    ],
)
def test_a_sensor_that_gives_nothing_is_named_with_the_cause(kind, message_at, cause):
    rig = new_rig()
    assert hear(rig, kind, message_at) == []
    (report,), (warning,) = rig.reports, rig.warnings
    assert (report.source, report.kind) == (f"/{kind}", kind)
    assert cause in report.fault and report.fault in warning


@pytest.mark.parametrize(("kind", "message"), [("range", sounding), ("dvl", dvl)])
def test_a_beam_that_does_not_point_down_gets_a_warning(kind, message):
    rig = new_rig()
    assert len(hear(rig, kind, lambda t: message(t, frame="base_link"))) == 30
    assert f"{kind}_mount" in rig.warnings[0]
