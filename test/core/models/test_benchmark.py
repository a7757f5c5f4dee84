import torch
from support.seeded import PASS_MARK, TINY, relative_error
from torch.utils.flop_counter import FlopCounterMode

from wat3r_core.models.benchmark import DEPTH_FOR, FRAMES, IMAGE_SIZE, NEW_FRAMES, Window
from wat3r_core.models.network import Network
from wat3r_core.models.sizes import SIZES


def test_the_two_timed_paths_give_the_same_answer():
    window = Window(TINY, torch.device("cpu"), "fp32", (42, 70))
    tuned, plain = window.tuned(), window.plain()
    assert relative_error(tuned.depth, plain.depth[DEPTH_FOR]) < PASS_MARK
    assert relative_error(tuned.camera_from_world, plain.camera_from_world) < PASS_MARK


@torch.no_grad()
def test_the_plain_window_takes_15_percent_more_arithmetic():
    with torch.device("meta"):
        network = Network(SIZES["wat3r"]).requires_grad_(False)
        images = torch.empty(1, FRAMES, 3, *IMAGE_SIZE)
    shared = network.encode(images[:, :-NEW_FRAMES])
    with FlopCounterMode(display=False) as plain:
        network(images)
    with FlopCounterMode(display=False) as tuned:
        new = network.encode(images[:, -NEW_FRAMES:])
        network.from_features(torch.cat([shared, new], dim=1), DEPTH_FOR)
    assert plain.get_total_flops() / tuned.get_total_flops() >= 1.15
