"""Frames as the networks take them."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wat3r_core.models.sizes import PATCH_PX


def network_size(image_size: tuple[int, int], longest_px: int) -> tuple[int, int]:
    """The (H, W) in whole patches that is nearest to `image_size` scaled to `longest_px`."""
    patches_per_px = round(longest_px / PATCH_PX) / max(image_size)
    rows, columns = (max(1, round(side * patches_per_px)) for side in image_size)
    return rows * PATCH_PX, columns * PATCH_PX


def network_image(rgb: np.ndarray, longest_px: int, device: torch.device) -> Tensor:
    """`rgb` (H, W, 3) uint8 to (3, H', W') in [0, 1].

    Pillow's antialiased bicubic filter is the one that the published weights were used with.
    """
    height, width = network_size((rgb.shape[0], rgb.shape[1]), longest_px)
    resized = Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC)
    return torch.from_numpy(np.array(resized)).to(device).permute(2, 0, 1) / 255
