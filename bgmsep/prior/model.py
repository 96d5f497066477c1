"""Load, save and run the prior."""

import zipfile
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.dsp.arrays import Array, namespace, sigmoid, transpose
from bgmsep.dsp.extent import FULL, Extent
from bgmsep.dsp.transfers import Resident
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
        self._resident = {name: Resident(weight) for name, weight in weights.items()}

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

    def hear(self, spectrum: Array, cell_power: Array, band_power: Array, frames: Extent = FULL) -> Hearing:
        """Judge a spectrum (clips, channels, bins, frames), given its power summed over channels."""
        xp, size = namespace(spectrum), spectrum.shape[-1]
        network = Network({name: weight.beside(spectrum) for name, weight in self._resident.items()}, xp)
        planes = _paired(describe(spectrum, cell_power, band_power, frames), frames)
        logits, presence = network(planes, frames.in_steps_of(2))
        presence = xp.reshape(xp.stack([presence, presence], axis=-1), (presence.shape[0], -1))
        return Hearing(transpose(sigmoid(logits[:, :size, :])), presence[:, :size])


def _paired(planes: Array, frames: Extent) -> Array:
    """The network takes frames in twos, so an odd clip's last frame stands twice."""
    xp = namespace(planes)
    if planes.shape[1] % 2:
        planes = xp.concat([planes, planes[:, -1:, ...]], axis=1)
    return planes if frames is FULL else xp.where(frames.own(planes, 1), planes, xp.roll(planes, 1, axis=1))
