"""Camera tokens to pose encodings, refined over a few iterations, always in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wat3r_core.models.blocks import Block, Mlp, projection, without_autocast
from wat3r_core.models.sizes import CameraHeadSize

POSE_CHANNELS = 9
# No motion and a field of view of one radian: where an untrained head starts, clear of the ReLU.
RESTING_POSE = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0)


class CameraHead(nn.Module):
    def __init__(self, channels: int, size: CameraHeadSize) -> None:
        super().__init__()
        self.iterations = size.iterations
        self.token_norm = nn.LayerNorm(channels)
        self.project = projection(channels, size.width)
        self.empty_pose = nn.Parameter(torch.zeros(1, 1, POSE_CHANNELS))
        self.embed_pose = nn.Linear(POSE_CHANNELS, size.width)
        self.modulation = nn.Linear(size.width, 3 * size.width)
        self.trunk = nn.Sequential(
            *(Block(size.width, size.heads, size.mlp_ratio) for _ in range(size.blocks))
        )
        self.trunk_norm = nn.LayerNorm(size.width)
        self.step = Mlp(size.width, size.width // 2, POSE_CHANNELS)
        with torch.no_grad():
            self.step.fc2.weight.mul_(0.1)
            self.step.fc2.bias.copy_(torch.tensor(RESTING_POSE) / size.iterations)

    def forward(self, camera_tokens: Tensor) -> Tensor:
        """(B, S, channels) to each iteration's pose encoding, (iterations, B, S, 9)."""
        with without_autocast(camera_tokens.device):
            tokens = self.project(self.token_norm(camera_tokens))
            normed = functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)
            sums: list[Tensor] = []
            for _ in range(self.iterations):
                so_far = sums[-1].detach() if sums else self.empty_pose
                condition = self.modulation(functional.silu(self.embed_pose(so_far)))
                shift, scale, gate = condition.chunk(3, dim=-1)
                refined = self.trunk(tokens + gate * (normed * (1 + scale) + shift))
                step = self.step(self.trunk_norm(refined))
                sums.append(so_far + step if sums else step)
        motion, field_of_view = torch.stack(sums).split([7, 2], dim=-1)
        return torch.cat([motion, field_of_view.relu()], dim=-1)
