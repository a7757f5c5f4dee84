"""What our tensors are called in other people's checkpoints."""

import re
from collections.abc import Sequence

Rules = Sequence[tuple[str, str]]

_WAT3R: Rules = (
    (r"^encoder\.patches", "encoder.patch_embed.proj"),
    (r"^encoder\.class_token", "encoder.cls_token"),
    (r"^encoder\.registers", "encoder.register_tokens"),
    (r"^encoder\.positions", "encoder.pos_embed"),
    (r"^encoder\.", "aggregator.patch_embed."),
    (r"^aggregator\.registers", "aggregator.register_token"),
    (r"\.attention_norm\.", ".norm1."),
    (r"\.attention\.", ".attn."),
    (r"\.attention_scale", ".ls1.gamma"),
    (r"\.mlp_norm\.", ".norm2."),
    (r"\.mlp_scale", ".ls2.gamma"),
    (r"\.empty_pose", ".empty_pose_tokens"),
    (r"\.modulation\.", ".poseLN_modulation.1."),
    (r"\.step\.", ".pose_branch."),
    (r"\.levels\.(\d)\.project", r".projects.\1"),
    (r"\.levels\.(\d)\.resize", r".resize_layers.\1"),
    *((rf"\.levels\.{i}\.adapt", f".scratch.layer{i + 1}_rn") for i in range(4)),
    *((rf"\.levels\.{i}", f".scratch.refinenet{i + 1}") for i in range(4)),
    (r"\.lateral\.", ".resConfUnit1."),
    (r"\.refine\.", ".resConfUnit2."),
    (r"\.mix\.", ".out_conv."),
    (r"\.narrow\.", ".scratch.output_conv1."),
    (r"\.hidden\.", ".scratch.output_conv2.0."),
    (r"\.output\.", ".scratch.output_conv2.2."),
)

_DINOV2: Rules = (
    (r"^patches", "embeddings.patch_embeddings.projection"),
    (r"^class_token", "embeddings.cls_token"),
    (r"^positions", "embeddings.position_embeddings"),
    (r"^norm", "layernorm"),
    (r"^blocks", "encoder.layer"),
    (r"\.attention_norm\.", ".norm1."),
    (r"\.attention\.proj", ".attention.output.dense"),
    (r"\.attention_scale", ".layer_scale1.lambda1"),
    (r"\.mlp_norm\.", ".norm2."),
    (r"\.mlp_scale", ".layer_scale2.lambda1"),
)


def _renamed(name: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def our_names(name: str) -> list[str]:
    """In a checkpoint that we wrote, a tensor has its own name."""
    return [name]


def wat3r_names(name: str) -> list[str]:
    """The name of a `Network` tensor in the published Wat3R and VGGT checkpoints."""
    return [_renamed(name, _WAT3R)]


def dinov2_names(name: str) -> list[str]:
    """The tensors of a Hugging Face DINOv2 that, joined along axis 0, are an `Encoder` tensor."""
    name = _renamed(name, _DINOV2)
    if ".qkv." in name:
        return [name.replace("qkv", f"attention.{part}") for part in ("query", "key", "value")]
    return [name]
