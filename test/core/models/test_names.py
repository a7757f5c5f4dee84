import torch
from support.seeded import published_shapes

from wat3r_core.models.names import wat3r_names
from wat3r_core.models.network import Network
from wat3r_core.models.sizes import SIZES


def test_our_tensors_are_the_published_ones_less_the_unused():
    with torch.device("meta"):
        tensors = Network(SIZES["wat3r"]).state_dict()
    ours = {wat3r_names(name)[0]: list(tensor.shape) for name, tensor in tensors.items()}
    used = {
        name: shape
        for name, shape in published_shapes().items()
        if not name.startswith("track_head.") and not name.endswith("mask_token")
    }
    assert len(ours) == len(tensors)
    assert ours == used
