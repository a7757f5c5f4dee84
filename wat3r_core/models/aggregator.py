"""Alternating attention: within each frame, then across all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from wat3r_core.models.blocks import Block, in_chunks, learned_tokens, projection
from wat3r_core.models.positions import rotary_code
from wat3r_core.models.sizes import AggregatorSize


@dataclass(frozen=True)
class Aggregate:
    """`camera_tokens` (B, S, C) of every frame, and four `taps` (B, D, h, w, C) of D of them."""

    camera_tokens: Tensor
    taps: tuple[Tensor, ...]


class Aggregator(nn.Module):
    def __init__(self, channels: int, size: AggregatorSize) -> None:
        super().__init__()
        self.size = size
        self.project = projection(channels, size.width)
        # Along the second axis: the tokens of the first frame, and those of every other.
        self.camera_token = learned_tokens(1, 2, 1, size.width)
        self.registers = learned_tokens(1, 2, size.registers, size.width)
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(
                Block(size.width, size.heads, size.mlp_ratio, qk_norm=True)
                for _ in range(size.rounds)
            )
            for _ in range(2)
        )

    def forward(
        self, features: Tensor, taps_for: Sequence[int], frames_at_once: int | None = None
    ) -> Aggregate:
        """Mix the encoder's `features` (B, S, h, w, C), keeping patches of frames `taps_for`."""
        batch, frames, rows, columns, _ = features.shape
        special_count = 1 + self.size.registers
        head_channels = self.size.width // self.size.heads
        rotary = rotary_code((rows, columns), special_count, head_channels, features.device)
        kept = torch.tensor(taps_for, dtype=torch.long, device=features.device)

        first, other = torch.cat([self.camera_token, self.registers], dim=2).split(1, dim=1)
        special = torch.cat([first, other.expand(-1, frames - 1, -1, -1)], dim=1)
        patches = self.project(features).flatten(2, 3).float()
        across = torch.cat([special.expand(batch, -1, -1, -1), patches], dim=2)

        tokens_at_once = frames_at_once and frames_at_once * across.shape[2]
        taps = []
        for index in range(self.size.rounds):
            frame_block = partial(self.frame_blocks[index], rotary=rotary)
            global_block = self.global_blocks[index]
            within = in_chunks(frame_block, across.flatten(0, 1), frames_at_once).view_as(across)
            across = global_block(within.flatten(1, 2), rotary, tokens_at_once).view_as(within)
            if index in self.size.taps:
                tap = torch.cat([part[:, kept, special_count:] for part in (within, across)], -1)
                taps.append(tap.unflatten(2, (rows, columns)))
        return Aggregate(torch.cat([within[:, :, 0], across[:, :, 0]], dim=-1), tuple(taps))
