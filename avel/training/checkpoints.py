"""A trained model, with all that is needed to use it again."""

import inspect
import pickle
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

import bgmsep
from avel.config import Config
from avel.models import Model, Outputs, Shape, load_model
from avel.training.portability import located, portable
from bgmsep import InputError
from bgmsep.support import Sources, atomic

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Description:
    model: str
    options: dict[str, Any]
    shape: tuple[int, ...]
    weak: bool
    seed: int
    classes: list[str]
    encoders: dict[str, Any] | None  # None for published features
    encoder_digests: list[str]
    audio_methods: tuple[str, ...]
    cleaning: dict[str, Any]


def check_model(name: str, options: dict[str, Any], *, weak: bool) -> type[Model]:
    kind = load_model(name)
    if weak and not kind.learns_weakly:
        raise InputError(f'{name} needs each second\'s label; set training.supervision = "full", or leave it out')
    parameters = inspect.signature(kind).parameters
    for key, value in options.items():
        if key not in parameters or key in ("shape", "weak") or type(value) is not type(parameters[key].default):
            known = ", ".join(f"{n} = {p.default!r}" for n, p in parameters.items() if n not in ("shape", "weak"))
            raise InputError(f"models.{name}.{key} = {value!r} is not understood; its options are: {known or 'none'}")
    return kind


class Learner(torch.nn.Module):
    """A model behind the scaling of its audio."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        shape, self.description = Shape(*description.shape), description
        kind = check_model(description.model, description.options, weak=description.weak)
        self.model = kind(shape, weak=description.weak, **description.options)
        self.register_buffer("audio_mean", torch.zeros(shape.audio))
        self.register_buffer("audio_scale", torch.ones(shape.audio))

    def forward(self, audio: torch.Tensor, visual: torch.Tensor, dtype: torch.dtype = torch.float32) -> Outputs:
        device = self.audio_mean.device
        audio, visual = (features.to(device).float() for features in (audio, visual))
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            outputs = self.model((audio - self.audio_mean) / self.audio_scale, visual)
        return {name: output.float() for name, output in outputs.items()}  # losses are worked out in full precision

    def snapshot(self) -> dict[str, torch.Tensor]:
        state = {f"model.{name}": tensor for name, tensor in self.model.learned_state().items()}
        state |= {"audio_mean": self.audio_mean, "audio_scale": self.audio_scale}
        return {name: tensor.detach().cpu().clone() for name, tensor in state.items()}

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        if state.keys() != self.snapshot().keys():
            raise KeyError("its weights are another model's")
        self.load_state_dict(state, strict=False)  # a frozen backbone is not stored

    def save(self, path: Path, state: dict[str, torch.Tensor], like: Sources = (), **more: Any) -> None:
        description = portable(asdict(self.description))
        header = {"format": FORMAT_VERSION, "version": bgmsep.__version__, "description": description}
        with atomic(path, like) as draft, draft.open("wb") as file:
            torch.save({**header, "state": state, **more}, file)

    @classmethod
    def load(cls, path: Path, config: Config | None = None) -> "Learner":
        """`config` may say where its bank and weights are."""
        stored = read(path)
        try:
            learner = cls(Description(**located(stored["description"], path, config)))
            learner.restore(stored["state"])
        except (AttributeError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{path} is a damaged checkpoint ({str(error).splitlines()[0]}); train it again"
            ) from error
        return learner.eval()


def read(path: Path) -> dict[str, Any]:
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        version = stored["format"]
    except (OSError, EOFError, LookupError, TypeError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is not an avel checkpoint; give a best.pt that `avel train` wrote") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} is a checkpoint of format {version}; upgrade avel")
    return stored
