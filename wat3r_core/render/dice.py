"""Seeded random numbers that never make the host wait for a GPU."""

import math

import numpy as np
import torch
from torch import Tensor


class Dice:
    """Draws scalars on the host and tensors on `device`. A seed's tensors depend on the device."""

    def __init__(self, seed: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.host = np.random.default_rng(seed)
        self._generator = torch.Generator(self.device).manual_seed(seed)

    def number(self, low: float, high: float) -> float:
        return float(self.host.uniform(low, high))

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self._empty(shape).uniform_(low, high, generator=self._generator)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return self._empty(shape).normal_(0, deviation, generator=self._generator)

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def index(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self._generator, device=self.device)

    def constant(self, values: object) -> Tensor:
        """Numbers from the host, as float32 on the device."""
        return torch.tensor(values, dtype=torch.float32).to(self.device, non_blocking=True)

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, device=self.device)
