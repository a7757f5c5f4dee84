import torch

from wat3r_core.render.dice import Dice
from wat3r_core.render.habitat import Habitat
from wat3r_core.render.textures import Material, make_atlas, sample_atlas

ATLAS = make_atlas(Dice(0), Habitat())


def rock(u, v, pixel):
    u, v = torch.broadcast_tensors(torch.as_tensor(u), v)
    u, v = u.view(1, 1, -1), v.view(1, 1, -1)
    return sample_atlas(ATLAS, torch.full_like(u, Material.ROCK), u, v, torch.full_like(u, pixel))


def test_tiles_have_no_seam_at_any_distance():
    along = torch.linspace(0, 1, 200)
    for pixel in (1e-4, 0.01, 0.1):
        torch.testing.assert_close(
            rock([-1e-6] * 200, along, pixel), rock([1e-6] * 200, along, pixel), atol=0.01, rtol=0
        )


def test_distance_takes_away_fine_detail_and_keeps_the_pattern():
    u, v = Dice(1).uniform(0, 1, 2, 5000)
    near, far = rock(u, v, 1e-4), rock(u, v, 0.02)
    fine_near, fine_far = near - rock(u + 0.002, v, 1e-4), far - rock(u + 0.002, v, 0.02)
    assert fine_far.std() < 0.3 * fine_near.std()
    assert torch.corrcoef(torch.stack([near.flatten(), far.flatten()]))[0, 1] > 0.5
