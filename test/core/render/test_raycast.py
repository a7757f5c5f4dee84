import pytest
import torch
from support.seabeds import CROWDED, seabed

from wat3r_core.render.habitat import FAR_M, TILE_M
from wat3r_core.render.paths import place_cameras
from wat3r_core.render.raycast import cast, nearest_copy
from wat3r_training.scenes import viewpoints


def look(xy_m, pitch, size=(45, 61)):
    xy = torch.tensor(xy_m)
    position = torch.cat([xy, seabed(CROWDED).obstacle_height(xy)[None] + 0.8])
    camera = place_cameras(position, *torch.tensor([1.0, pitch, 0.2]))
    views = viewpoints(camera[None], torch.tensor([0.8 * size[1]]), size)
    return views, cast(seabed(CROWDED), views)


@pytest.mark.parametrize("pitch", [0.1, 0.8, 1.57])
def test_culling_loses_no_solid(pitch):
    views, hits = look([0.5, 39.0], pitch, size=(27, 35))
    solids = seabed(CROWDED).solids
    offset = nearest_copy(solids.centre - views.origin.flatten())
    which = (offset[:, :2].norm(dim=1) < FAR_M).nonzero()[:, 0]
    nearest = solids.intersect(which, -offset[which, :, None], hits.direction.flatten(2)).amin(0)
    depth, on_solid = hits.depth_m.flatten(), hits.solid.flatten() >= 0
    assert on_solid.any()
    assert (depth <= nearest * (1 + 1e-4)).all()
    torch.testing.assert_close(depth[on_solid], nearest[on_solid], rtol=1e-4, atol=0)


@pytest.mark.parametrize("pitch", [0.3, 0.9, 1.57])
def test_rays_end_on_the_ground_and_pass_through_none_of_it(pitch):
    views, hits = look([12.0, 7.0], pitch, size=(120, 160))
    on_ground = (hits.solid < 0) & (hits.depth_m < 6)

    def height_above_ground(share):
        x, y, z = (views.origin + hits.direction * share * hits.depth_m.clamp(max=6)).unbind(1)
        return (z - seabed(CROWDED).terrain.height_at(x, y))[on_ground]

    assert height_above_ground(1).abs().quantile(0.9) < 0.002
    on_the_way = torch.stack([height_above_ground(s) for s in torch.linspace(0, 0.95, 40)])
    assert (on_the_way.amin(0) > -0.01).float().mean() > 0.99


def test_the_seabed_repeats():
    (_, here), (_, there) = look([3.0, 4.0], 0.9), look([3 - TILE_M, 4 + 2 * TILE_M], 0.9)
    assert ((here.depth_m - there.depth_m).abs() < 1e-3).float().mean() > 0.98
