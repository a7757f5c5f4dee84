import numpy as np
import pytest

from wat3r_core.readers.samples import BitDepth, Samples, sample_places

SCENE = np.random.default_rng(0).uniform(0.05, 0.95, (240, 320))


def exposure(light, bits, shift=0):
    return (SCENE * light * 2**bits).astype(np.uint16) << shift


def eight_bits(light):
    return (SCENE * light * 256).astype(np.uint8)


@pytest.mark.parametrize(("bits", "shift"), [(10, 0), (12, 0), (14, 0), (16, 0), (10, 6), (12, 4)])
def test_as_bright_as_8_bits_whatever_the_highlights(bits, shift):
    depth = BitDepth()
    for light in (1, 0.1, 0.3, 0, 1):
        shown = depth.to_8_bits(exposure(light, bits, shift))
        np.testing.assert_array_equal(shown, eight_bits(light))


@pytest.mark.parametrize(("bits", "light"), [(10, 0.02), (12, 0.1)])
def test_a_dark_start_of_high_aligned_samples_is_dark(bits, light):
    shown = BitDepth().to_8_bits(exposure(light, bits, 16 - bits))
    np.testing.assert_array_equal(shown, eight_bits(light))


def test_hot_pixels_and_a_row_of_counters_darken_nothing():
    for row in range(1, 8):
        values, expected = exposure(1, 10), eight_bits(1)
        for place in (np.s_[0], np.s_[row, :12]):
            values[place], expected[place] = 65535, 255
        np.testing.assert_array_equal(BitDepth().to_8_bits(values), expected)


@pytest.mark.parametrize("bits", [10, 12])
def test_torn_images_do_not_darken_the_rest_of_the_dive(bits):
    depth, torn = BitDepth(), exposure(1, bits)
    torn[100:120] = 65535
    for _ in range(3):
        np.testing.assert_array_equal(depth.to_8_bits(exposure(1, bits)), eight_bits(1))
        for _ in range(2):
            np.testing.assert_array_equal(depth.to_8_bits(torn)[:100], eight_bits(1)[:100])


def test_lamps_that_come_on_after_a_black_start_show_the_true_depth():
    depth = BitDepth()
    shown = [depth.to_8_bits(exposure(light, 16)) for light in (0.01, *[1] * 5)]
    assert shown[3].mean() == pytest.approx(eight_bits(1).mean(), rel=0.06)
    np.testing.assert_array_equal(shown[-1], eight_bits(1))


def test_a_blank_first_image_decides_nothing():
    depth = BitDepth()
    depth.to_8_bits(np.full((8, 8), 256, np.uint16))
    np.testing.assert_array_equal(depth.to_8_bits(exposure(1, 10)), eight_bits(1))


def test_live_a_dark_start_fades_to_the_true_brightness_without_a_step():
    depth, lights = BitDepth(), [*np.linspace(0.2, 0.3, 30), *[0.3] * 30]
    means = np.array([depth.to_8_bits(exposure(light, 12)).mean() for light in lights])
    assert np.abs(np.diff(np.log(means))).max() < 0.06
    assert means[-1] == eight_bits(0.3).mean()


def test_sampled_ahead_a_dark_start_is_right_from_the_first_image():
    lights, depth = np.linspace(0.1, 1, 100), BitDepth()
    depth.sample(lights[sample_places(100)], lambda light: Samples(exposure(light, 12), None))
    np.testing.assert_array_equal(depth.to_8_bits(exposure(0.1, 12)), eight_bits(0.1))
