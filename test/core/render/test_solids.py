import pytest
import torch
from torch.nn import functional

from wat3r_core.render.solids import BOULDER, BOX, CYLINDER, ELLIPSOID, Solids


@pytest.mark.parametrize("shape", [ELLIPSOID, BOULDER, CYLINDER, BOX])
def test_rays_stop_where_the_solid_begins(shape):
    torch.manual_seed(0)
    matrix = torch.linalg.qr(torch.randn(3, 3)).Q / torch.tensor([[0.5], [1.0], [0.7]])
    unused = [torch.zeros(1)] * 4
    solids = Solids(torch.zeros(1, 3), matrix[None], torch.tensor([shape]), *unused)

    def inside(points):
        squared = (points @ matrix.T).square()
        return (squared.amax(-1) <= 1) & (squared @ torch.tensor(shape) <= 1)

    origin = torch.tensor([2.0, 1.0, 2.5])
    rays = functional.normalize(0.7 * torch.randn(400, 3) - origin)
    depth = solids.intersect(torch.tensor([0]), origin[None, :, None], rays.T[None])[0]
    hit = depth.isfinite()
    assert 50 < hit.sum() < 350
    assert not inside(origin + rays[~hit] * torch.linspace(0, 6, 300)[:, None, None]).any()

    points = origin + rays[hit] * depth[hit, None]
    outward = functional.normalize(solids.normal(torch.zeros(len(points), dtype=int), points))
    assert ((outward * rays[hit]).sum(1) < 0).all()
    assert inside(points - 1e-4 * outward).all()
    assert not inside(points + 1e-4 * outward).any()
