"""A ViT or DINOv2 from the Hugging Face hub as timm's module, whose layers stay the same from version to version."""

import re
from functools import partial

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import nn

from avel.encoders import loading
from bgmsep import InputError

# The names in the published files, and timm's; applied in order.
_RENAMES = {
    r"^(vit|dinov2)\.": "",
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "layernorm": "norm",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def hub_vit(source: str, size: int) -> nn.Module:
    """`source` is a name or a folder. The model takes images of `size`, and has no classifier."""
    with loading(repr(source), "check the name and the network, or give the path of its folder"):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type not in ("vit", "dinov2"):
            raise InputError(f"{source} is a {config.model_type} model; choose a ViT or a DINOv2")
        is_dino, width = config.model_type == "dinov2", config.hidden_size
        model = VisionTransformer(
            size,
            config.patch_size,
            num_classes=0,
            embed_dim=width,
            depth=config.num_hidden_layers,
            num_heads=config.num_attention_heads,
            mlp_ratio=config.mlp_ratio if is_dino else config.intermediate_size / width,
            init_values=1.0 if is_dino else None,
            norm_layer=partial(nn.LayerNorm, eps=config.layer_norm_eps),
            weight_init="skip",
        )
        try:
            state = _renamed(load_file(transformers.utils.cached_file(source, "model.safetensors")))
        except SafetensorError as error:
            raise ValueError(error) from error
        state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], model.patch_embed.grid_size)
        model.load_state_dict({name: state[name] for name in model.state_dict()})
        images = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    model.pretrained_cfg = {"mean": tuple(images.image_mean), "std": tuple(images.image_std)}
    return model


def _renamed(published: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    state = {}
    for name, tensor in published.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    for name in [name for name in state if ".query." in name]:
        parts = [state[name.replace("query", part)] for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    return state
