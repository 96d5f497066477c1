"""Load, save and run the network's weights: the music prior."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, clip, namespace, power, sigmoid
from bgmsep.backend.transfers import Resident
from bgmsep.dsp import bands
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.stft import Stft
from bgmsep.errors import InputError
from bgmsep.models.calibration import Calibration
from bgmsep.models.features import PLANES, input_planes
from bgmsep.models.registry import PARTNERS, SHIPPED
from bgmsep.models.unet import FORMAT_1, Architecture, Encoded, UNet
from bgmsep.support.files import PathLike, atomic, check_kind, digest

FORMAT_VERSION = 2
_PARTNER_WEIGHT = 0.6
_FAINT, _LOUD = 0.05, 0.25  # the music's share of the energy at which that weight starts to rise, and is whole


class NetworkOutput(NamedTuple):
    mask: Array  # (clips, BANDS, frames): the share of each cell to keep, 0 to 1
    music_logits: Array  # (clips, frames); above 0 where music seems to play


class Prior:
    def __init__(
        self,
        architecture: Architecture,
        weights: Mapping[str, np.ndarray],
        path: Path = Path(),
        calibration: Calibration | None = None,
    ) -> None:
        self.architecture, self.weights, self.path, self.calibration = architecture, weights, path, calibration
        self.partner: Prior | None = None
        self._resident = {name: Resident(weight) for name, weight in weights.items()}

    @staticmethod
    @cache
    def shipped(name: str = next(iter(SHIPPED))) -> "Prior":
        prior = Prior.load(SHIPPED[name])
        prior.partner = Prior.shipped(PARTNERS[name]) if name in PARTNERS else None
        return prior

    @classmethod
    def chosen(cls, choice: bool | PathLike) -> "Prior | None":
        """The default for True, and none for False; else a shipped model by name, or a file of weights."""
        if isinstance(choice, bool):
            return cls.shipped() if choice else None
        if choice in SHIPPED:
            return cls.shipped(choice)
        if not Path(choice).exists():
            raise InputError(f"{choice} is no shipped model and no file; give {' or '.join(SHIPPED)}, or a path")
        return cls.load(choice)

    @classmethod
    def load(cls, path: PathLike) -> "Prior":
        """Read weights that `bgmsep train` wrote."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                if (version := int(stored["format_version"])) > FORMAT_VERSION:
                    raise InputError(f"{path} has weights of format {version}; upgrade bgmsep to use them")
                architecture = FORMAT_1 if version == 1 else Architecture.from_json(str(stored["architecture"]))
                weights = {n: stored[n].astype(np.float32).reshape(s) for n, s in architecture.weight_shapes().items()}
                constants = stored.get("calibration")
                calibration = None if constants is None else Calibration(*map(float, constants))
        except InputError:
            raise
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a file of prior weights; give one that `bgmsep train` wrote") from error
        if not all(np.isfinite(values).all() for values in (*weights.values(), calibration or ())):
            raise InputError(f"{path} is damaged: it holds NaN or infinite weights; restore it, or train again")
        return cls(architecture, weights, Path(path), calibration)

    @staticmethod
    def check_replaceable(path: Path) -> None:
        check_kind(path, "a file of weights", b"format_version.npy", offset=30)  # the name of the first member

    def save(self, path: Path) -> None:
        self.check_replaceable(path)
        arrays = {name: weight.astype(np.float16) for name, weight in self.weights.items()}
        if self.calibration:
            arrays["calibration"] = np.array(self.calibration)
        architecture = json.dumps(asdict(self.architecture))
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, architecture=architecture, **arrays)

    @cached_property
    def digest(self) -> str:
        return digest(self.path) + (f"+{self.partner.digest}" if self.partner else "")

    @property
    def takes_templates(self) -> bool:
        """Weights of format 1 do not."""
        return self.architecture.planes == PLANES

    def music_share(self, sound: np.ndarray) -> float:
        """The share of a mono sound at 44.1 kHz that is taken for music."""
        spectrum = Stft.for_rate(44100).forward(sound[None, None] / np.abs(sound).max())
        band_power = bands.pool(cell_power := power(spectrum[:, 0]))
        return 1 - float(np.average(self.predict(spectrum, cell_power, band_power).mask, weights=band_power))

    def predict(
        self,
        spectrum: Array,
        cell_power: Array,
        band_power: Array,
        frames: Lengths = UNPADDED,
        templates: Array | None = None,
        *,
        needs_mask: Callable[[Array], bool] = lambda music_logits: True,
    ) -> NetworkOutput:
        """Run the network on a spectrum (clips, channels, bins, frames). The arguments are those of `input_planes`.

        Unless it `needs_mask`, it stops half-way, and the mask is all ones.
        """
        xp, count = namespace(spectrum), self.architecture.planes
        planes = input_planes(spectrum, cell_power, band_power, frames, templates=templates, count=count, recentre=True)
        encoded = self._encode(planes, frames)
        activity = (self.calibration or Calibration()).on_common_scale(encoded.activity)
        music_logits = xp.reshape(xp.stack([activity] * 2, axis=-1), (activity.shape[0], -1))[:, : planes.shape[1]]
        if not needs_mask(music_logits):
            return NetworkOutput(xp.ones_like(band_power), music_logits)
        mask = self._decode(encoded, planes, frames)
        if self.partner and templates is None:
            removed, whole = (frames.overall_mean(cells) for cells in (band_power * (1 - mask), band_power))
            loudness = clip((removed / (whole + TINY) - _FAINT) / (_LOUD - _FAINT), 0.0, 1.0)
            if any_or_on_gpu(loudness > 0):
                other = self.partner._decode(self.partner._encode(planes, frames), planes, frames)
                mask = mask + _PARTNER_WEIGHT * loudness * (other - mask)
        return NetworkOutput(mask, music_logits)

    def _encode(self, planes: Array, frames: Lengths) -> Encoded:
        own = _paired(planes[..., : self.architecture.planes], frames)
        return self._network(planes).encode(own, frames.in_steps_of(2))

    def _decode(self, encoded: Encoded, planes: Array, frames: Lengths) -> Array:
        return sigmoid(self._network(planes).decode(encoded, frames.in_steps_of(2))[:, : planes.shape[1], :]).mT

    def _network(self, beside: Array) -> UNet:
        weights = {name: weight.beside(beside) for name, weight in self._resident.items()}
        return UNet(self.architecture, weights, namespace(beside))


def _paired(planes: Array, frames: Lengths) -> Array:
    """The network takes frames in twos, so an odd clip's last frame stands twice."""
    xp = namespace(planes)
    if planes.shape[1] % 2:
        planes = xp.concat([planes, planes[:, -1:, ...]], axis=1)
    return planes if frames is UNPADDED else xp.where(frames.valid(planes, 1), planes, xp.roll(planes, 1, axis=1))
