import numpy as np
import pytest
from support.sensor_messages import ns

from wat3r_core.readers.image_stamps import ImageStamps

CAPTURED_S = np.arange(100) / 10
RECORDED_S = CAPTURED_S + np.random.default_rng(0).uniform(0.03, 0.05, 100)


def stamped(headers_s, recorded_s=RECORDED_S, other_leads_ns=()):
    """The stamps in seconds, and the warnings."""
    pairs = [(ns(h), ns(r)) for h, r in zip(headers_s, recorded_s, strict=True)]
    stamps = ImageStamps("/image", pairs[:8], other_leads_ns)
    return np.array([stamps.stamp_ns(*pair) - ns(0) for pair in pairs]) / 1e9, stamps.warnings


@pytest.mark.parametrize("step_s", [-7200, -30, -2, 2, 30, 7200])
def test_a_step_of_the_cameras_clock_costs_a_frame_at_most(step_s):
    stamps_s, (warning,) = stamped(CAPTURED_S + step_s * (CAPTURED_S >= 5))
    errors_s = np.delete(stamps_s - CAPTURED_S, 50)
    assert np.abs(errors_s).max() < 0.02 and np.ptp(errors_s[50:]) < 1e-6
    assert f"stepped by {step_s:+.1f} s" in warning


@pytest.mark.parametrize(("stray_s", "expected_s"), [(35, 5), (-7200, 5), (1, 1)])
def test_a_stray_stamp_is_mended_and_a_late_frame_stays_late(stray_s, expected_s):
    stamps_s, _ = stamped(np.where(CAPTURED_S == 5, stray_s, CAPTURED_S))
    assert stamps_s[50] == pytest.approx(expected_s, abs=0.02)
    np.testing.assert_allclose(np.delete(stamps_s, 50), np.delete(CAPTURED_S, 50))


@pytest.mark.parametrize(
    "recorded_s",
    [
        np.where((CAPTURED_S > 3) & (CAPTURED_S < 7), 7, RECORDED_S),
        RECORDED_S + 3600 * (CAPTURED_S > 5),
        RECORDED_S / 4,
    ],
    ids=["stall", "step", "fast"],
)
def test_the_recorders_troubles_change_no_stamp(recorded_s):
    stamps_s, warnings = stamped(CAPTURED_S, recorded_s)
    np.testing.assert_allclose(stamps_s, CAPTURED_S)
    assert warnings == []


def test_far_headers_hold_if_a_sensor_shares_their_clock():
    half_speed_s = 1e6 + 2 * RECORDED_S
    np.testing.assert_allclose(stamped(CAPTURED_S, half_speed_s, [-(10**15)])[0], CAPTURED_S)
    np.testing.assert_allclose(stamped(CAPTURED_S, half_speed_s, [0])[0], half_speed_s)
