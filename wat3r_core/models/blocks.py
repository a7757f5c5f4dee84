"""The transformer block that every network is made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from wat3r_core.models.positions import RotaryCode

INITIAL_LAYER_SCALE = 0.1


def without_autocast(device: torch.device) -> AbstractContextManager:
    """For the layers that stay in float32 whatever the precision around them."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, at_once: int | None) -> Tensor:
    """`function` of `rows`, which it treats independently, taking `at_once` of them at a time."""
    if at_once is None or at_once >= len(rows):
        return function(rows)
    return torch.cat([function(chunk) for chunk in rows.split(at_once)])


def projection(channels: int, width: int) -> nn.Module:
    """A linear layer where the two widths differ, and nothing where they are equal."""
    return nn.Identity() if channels == width else nn.Linear(channels, width)


def learned_tokens(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-0.03, 0.03))


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.q_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, rotary: RotaryCode | None) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key = self.q_norm(query).transpose(1, 2), self.k_norm(key).transpose(1, 2)
        if rotary is not None:
            query, key = rotary.apply(query), rotary.apply(key)
        mixed = functional.scaled_dot_product_attention(query, key, value.transpose(1, 2))
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Pre-norm attention and MLP on (B, N, width). Float32 tokens stay so under autocast."""

    def __init__(
        self, width: int, heads: int, mlp_ratio: int = 4, eps: float = 1e-5, qk_norm: bool = False
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width, eps=eps)
        self.attention = Attention(width, heads, qk_norm)
        self.attention_scale = nn.Parameter(torch.full((width,), INITIAL_LAYER_SCALE))
        self.mlp_norm = nn.LayerNorm(width, eps=eps)
        self.mlp = Mlp(width, mlp_ratio * width, width)
        self.mlp_scale = nn.Parameter(torch.full((width,), INITIAL_LAYER_SCALE))

    def forward(
        self, tokens: Tensor, rotary: RotaryCode | None = None, mlp_at_once: int | None = None
    ) -> Tensor:
        attended = self.attention(self.attention_norm(tokens), rotary)
        tokens = torch.addcmul(tokens, self.attention_scale, attended)
        return in_chunks(self._feed_forward, tokens.flatten(0, 1), mlp_at_once).view_as(tokens)

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        return torch.addcmul(tokens, self.mlp_scale, self.mlp(self.mlp_norm(tokens)))
