"""Position codes that depend on a size alone, each computed once per size and device."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

FREQUENCY_BASE = 100.0
DENSE_CODE_GAIN = 0.1


@dataclass(frozen=True)
class RotaryCode:
    """`cos` and `signed_sin` are (T, 2, 2, C/4): a frame's tokens, axis, pair member, frequency."""

    cos: Tensor
    signed_sin: Tensor

    def apply(self, heads: Tensor) -> Tensor:
        """Turn `heads` (B, heads, N, C), whose N tokens are those of one or more whole frames."""
        pairs = heads.reshape(*heads.shape[:2], -1, *self.cos.shape)
        return torch.addcmul(pairs * self.cos, pairs.flip(-2), self.signed_sin).reshape(heads.shape)


def _frequencies(count: int) -> Tensor:
    return FREQUENCY_BASE ** -(torch.arange(count, dtype=torch.float64) / count)


# The codes are made outside inference mode, so that training may use what inference has cached.
@lru_cache(maxsize=8)
@torch.inference_mode(False)
def rotary_code(
    grid: tuple[int, int], special_tokens: int, head_channels: int, device: torch.device
) -> RotaryCode:
    """For a frame whose special tokens, at position 0, precede its `grid` of patches."""
    patches = torch.cartesian_prod(torch.arange(grid[0]), torch.arange(grid[1])) + 1
    positions = torch.cat([patches.new_zeros(special_tokens, 2), patches])
    angles = positions[..., None] * _frequencies(head_channels // 4)
    cos, sin = angles.cos().float().to(device), angles.sin().float().to(device)
    return RotaryCode(torch.stack([cos, cos], dim=-2), torch.stack([-sin, sin], dim=-2))


@lru_cache(maxsize=10)
@torch.inference_mode(False)
def dense_code(channels: int, size: tuple[int, int], aspect: float, device: torch.device) -> Tensor:
    """(1, channels, h, w), for a map of `size` over an image whose width / height is `aspect`."""

    def waves(count: int, extent: float) -> Tensor:
        centres = (2 * torch.arange(count, dtype=torch.float64) + 1 - count) / count
        angles = torch.outer(centres * extent / math.hypot(aspect, 1), _frequencies(channels // 4))
        return (DENSE_CODE_GAIN * torch.cat([angles.sin(), angles.cos()], dim=1)).float().to(device)

    across, down = waves(size[1], aspect)[None], waves(size[0], 1.0)[:, None]
    return torch.cat(torch.broadcast_tensors(across, down), dim=-1)[None].permute(0, 3, 1, 2)
