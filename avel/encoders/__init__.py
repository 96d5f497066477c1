"""Frozen audio and image encoders, found through entry points.

An encoder is a `torch.nn.Module` made by `Encoder(name, settings)`, where `name` is what follows the
colon in avel.toml. An audio encoder maps (clips, 160000) samples at 16 kHz to (clips, 10, width).
A visual one maps uint8 (frames, 3, size, size) to (frames, locations, width).
"""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from avel.config import Encoders
from bgmsep import BgmsepError, InputError
from bgmsep.support import load_plugin

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_encoder(kind: str, settings: Encoders) -> torch.nn.Module:
    """`kind` is "audio" or "visual"."""
    plugin, _, name = getattr(settings, kind).partition(":")
    return load_plugin(f"avel.{kind}_encoders", plugin)(name, settings).eval().requires_grad_(False)


def weights_digest(module: torch.nn.Module) -> str:
    hashed = hashlib.sha256()
    for tensor in module.state_dict().values():
        hashed.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    return hashed.hexdigest()[:32]


def normalise(frames: torch.Tensor, mean: tuple = IMAGENET[0], deviation: tuple = IMAGENET[1]) -> torch.Tensor:
    centre, scale = (torch.tensor(values, device=frames.device)[:, None, None] * 255 for values in (mean, deviation))
    return (frames - centre) / scale


def read_weights(file: str, url: str) -> dict[str, torch.Tensor]:
    """From the user's file, or else from the publisher. Nothing but tensors is unpickled."""
    if file:
        return torch.load(file, map_location="cpu", weights_only=True)
    return torch.hub.load_state_dict_from_url(url, map_location="cpu", weights_only=True)


@contextmanager
def loading(what: str, remedy: str) -> Iterator[None]:
    """Weights that cannot be had are an error, never a random start."""
    try:
        yield
    except BgmsepError:
        raise
    except (OSError, EOFError, KeyError, AttributeError, RuntimeError, ValueError, pickle.UnpicklingError) as error:
        cause = (
            "it holds more than tensors"
            if isinstance(error, pickle.UnpicklingError)
            else str(error).strip().split("\n")[0]
        )
        raise InputError(f"cannot load the weights of {what} ({cause[:200]}); {remedy}") from error
