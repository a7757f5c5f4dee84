import numpy as np
import pytest
import torch
from support.dives import bend

from wat3r_core.geometry import invert
from wat3r_core.static_mask import MAP_RULE, PAPER_RULE, foreground, static_mask


@pytest.fixture
def views():
    """True depth (5, H, W), intrinsics and `camera_from_world`."""
    dive, rendered = bend()
    chosen = rendered[0:10:2]
    return (
        torch.from_numpy(np.stack([view.depth for view in chosen])),
        torch.from_numpy(dive.camera.matrix).expand(5, 3, 3),
        torch.from_numpy(invert(np.stack([view.world_from_camera for view in chosen]))),
    )


def test_true_seabed_passes_and_a_fish_does_not(views):
    depth, *cameras = views
    depth[2, 100:130, 140:190] *= 0.6
    depth[2, 50:60, 50:60] = torch.nan
    mask = static_mask(depth, *cameras, MAP_RULE)
    assert mask[2].float().mean() > 0.8
    assert not mask[2, 100:130, 140:190].any()
    assert not mask[2, 50:60, 50:60].any()
    assert torch.equal(static_mask(depth, *cameras, MAP_RULE, views=[2])[0], mask[2])


def test_the_papers_rule_is_stricter(views):
    paper, ours = (static_mask(*views, rule) for rule in (PAPER_RULE, MAP_RULE))
    assert 0 < paper.sum() < 0.7 * ours.sum()
    assert not (paper & ~ours).any()


def test_the_maps_rule_cuts_open_water_and_leaves_a_slope_or_a_floor():
    slope = 1 / torch.linspace(0.15, 1, 60)[:, None].expand(60, 80)
    horizon = torch.where(torch.arange(60)[:, None] < 20, 40.0, slope)
    near = foreground(torch.stack([slope, torch.full((60, 80), 2.0), horizon]), MAP_RULE)
    assert near[:2].all()
    assert near[2, 20:].all()
    assert not near[2, :20].any()
