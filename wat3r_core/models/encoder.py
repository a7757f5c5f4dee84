"""The DINOv2 image encoder. It sees one frame at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wat3r_core.models.blocks import Block, learned_tokens
from wat3r_core.models.sizes import PATCH_PX, EncoderSize

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
LEARNED_GRID = 37
NORM_EPS = 1e-6


class Encoder(nn.Module):
    def __init__(self, size: EncoderSize) -> None:
        super().__init__()
        self.taps = size.taps
        self.patches = nn.Conv2d(3, size.width, PATCH_PX, stride=PATCH_PX)
        self.class_token = learned_tokens(1, 1, size.width)
        self.registers = learned_tokens(1, size.registers, size.width) if size.registers else None
        self.positions = learned_tokens(1, 1 + LEARNED_GRID**2, size.width)
        self.blocks = nn.ModuleList(
            Block(size.width, size.heads, eps=NORM_EPS) for _ in range(size.blocks)
        )
        self.norm = nn.LayerNorm(size.width, eps=NORM_EPS)

    def position_code(self, image_size: tuple[int, int]) -> Tensor:
        """The learned positions, resized for images of (H, W): (1, patches, width)."""
        learned = self.positions[:, 1:].transpose(1, 2).unflatten(2, (LEARNED_GRID, LEARNED_GRID))
        grid = (image_size[0] // PATCH_PX, image_size[1] // PATCH_PX)
        resized = functional.interpolate(learned, grid, mode="bicubic", antialias=True)
        return resized.flatten(2).transpose(1, 2)

    def forward(self, images: Tensor, position_code: Tensor | None = None) -> Tensor:
        """RGB `images` (N, 3, H, W) in [0, 1] to features (N, H/14, W/14, channels)."""
        height, width = images.shape[-2:]
        if height % PATCH_PX or width % PATCH_PX:
            raise ValueError(f"Image sides must be multiples of {PATCH_PX}, not {width}x{height}.")
        if position_code is None:
            position_code = self.position_code((height, width))
        mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        patches = self.patches((images - mean) / std)

        special = self.class_token + self.positions[:, :1]
        if self.registers is not None:
            special = torch.cat([special, self.registers], dim=1)
        placed = patches.flatten(2).transpose(1, 2) + position_code
        tokens = torch.cat([special.expand(len(images), -1, -1), placed], dim=1)

        tapped = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.taps:
                tapped.append(self.norm(tokens[:, special.shape[1] :]))
        return torch.cat(tapped, dim=-1).unflatten(1, patches.shape[-2:])
