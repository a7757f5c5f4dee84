import numpy as np
import pytest
import torch
from support.seeded import as_batch, random_images

from wat3r_core.models.images import network_image, network_size

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("image_size", "longest_px", "expected"),
    [
        ((1080, 1920), 518, (294, 518)),
        ((1920, 1080), 518, (518, 294)),
        ((480, 640), 518, (392, 518)),
        ((480, 640), 500, (378, 504)),
        ((2, 4000), 518, (14, 518)),
    ],
)
def test_sides_are_whole_patches(image_size, longest_px, expected):
    assert network_size(image_size, longest_px) == expected


def test_an_image_that_fits_is_untouched():
    images = random_images(1, 70, 98)
    assert torch.equal(network_image(images[0], 98, CPU), as_batch(images)[0, 0])


def test_fine_stripes_shrink_to_grey_without_aliasing():
    stripes = np.zeros((700, 700, 3), np.uint8)
    stripes[:, ::5] = 255
    assert (network_image(stripes[..., ::-1], 70, CPU)[..., 2:-2] - 0.2).abs().max() < 0.01
