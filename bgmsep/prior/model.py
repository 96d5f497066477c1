"""Load, save and run the prior."""

import zipfile
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.dsp.arrays import Array, like, namespace, sigmoid, transpose
from bgmsep.errors import InputError
from bgmsep.files import PathLike, atomic, digest
from bgmsep.prior.features import describe
from bgmsep.prior.network import Network, weight_shapes

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("weights.npz")


class Hearing(NamedTuple):
    """What the prior makes of a batch of clips."""

    event_share: Array  # (clips, BANDS, frames), 0 to 1
    music_logits: Array  # (clips, frames); above 0 where music seems to play


class Prior:
    def __init__(self, weights: Mapping[str, np.ndarray], path: Path = SHIPPED) -> None:
        self.weights, self.path = weights, path
        self._networks: dict[tuple[str, str], Network] = {}

    @staticmethod
    @cache
    def shipped() -> "Prior":
        return Prior.load(SHIPPED)

    @classmethod
    def load(cls, path: PathLike) -> "Prior":
        """Read weights that `bgmsep train` wrote."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                if (version := int(stored["format_version"])) > FORMAT_VERSION:
                    raise InputError(f"{path} has weights of format {version}; upgrade bgmsep to use them")
                weights = {name: stored[name].astype(np.float32).reshape(s) for name, s in weight_shapes().items()}
        except InputError:
            raise
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a file of prior weights; give one that `bgmsep train` wrote") from error
        return cls(weights, Path(path))

    def save(self, path: Path) -> None:
        halves = {name: weight.astype(np.float16) for name, weight in self.weights.items()}
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **halves)

    @cached_property
    def digest(self) -> str:
        return digest(self.path)

    def hear(self, spectrum: Array, cell_power: Array, band_power: Array) -> Hearing:
        """Judge a spectrum (clips, channels, bins, frames), given its power summed over channels."""
        xp, frames = namespace(spectrum), spectrum.shape[-1]
        planes = describe(spectrum, cell_power, band_power)
        if frames % 2:
            planes = xp.concat([planes, planes[:, -1:, ...]], axis=1)
        logits, presence = self._network_for(spectrum)(planes)
        presence = xp.reshape(xp.stack([presence, presence], axis=-1), (presence.shape[0], -1))
        return Hearing(transpose(sigmoid(logits[:, :frames, :])), presence[:, :frames])

    def _network_for(self, array: Array) -> Network:
        """The network with its weights on the device of `array`, uploaded once."""
        xp = namespace(array)
        key = xp.__name__, str(array.device)
        if key not in self._networks:
            self._networks[key] = Network({name: like(w, array) for name, w in self.weights.items()}, xp)
        return self._networks[key]
