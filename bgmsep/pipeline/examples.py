"""Examples of the sound to keep: files, arrays, or stretches of the input itself."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.devices import CPU
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.channels import as_channels, checked_rate
from bgmsep.dsp.templates import LONGEST_SOUND_S, MOST_TEMPLATES, RATE, Cluster, describe, summarise
from bgmsep.errors import InputError
from bgmsep.pipeline.ranges import as_ranges, as_text
from bgmsep.support import PathLike, Span, digest

Example: TypeAlias = PathLike | tuple[Array, int] | Span
Reader: TypeAlias = Callable[[float, float], Array]  # the input's (channels, samples) between two times

_SHORTEST_S = 0.1
_MOST_APART = 4  # examples that each get a full set of templates; more of them share these


def as_examples(given: Any) -> tuple[Example, ...]:
    """One example or several, as a tuple in which each stretch is a pair of floats."""
    is_list = isinstance(given, tuple | list) and not _is_pair(given)
    listed: Any = given if is_list else [] if given is None else [given]
    if not all(isinstance(one, str | os.PathLike) or _is_pair(one) for one in listed):
        raise InputError("an example is a path, (array, sample_rate), or (start_s, end_s) of the input; give those")
    return tuple(cast(Span, (as_ranges("examples", [one]) or ())[0]) if is_stretch(one) else one for one in listed)


def _is_pair(given: object) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Real | None)


def is_stretch(example: Any) -> bool:
    return _is_pair(example) and isinstance(example[0], Real)


class Examples:
    """Turns examples into templates (BANDS, n). Files and arrays are read once, here."""

    def __init__(self, given: Sequence[Any]) -> None:
        self._given, self.stretches = given, [one for one in given if is_stretch(one)]
        self._clusters = [_load(one) for one in given if not is_stretch(one)]

    @cached_property
    def shared(self) -> np.ndarray | None:
        """The templates for an input that cannot be read ahead."""
        if self.stretches:
            raise InputError("a stream cannot take a stretch of itself as an example; give the example as a file")
        return _templates(self._clusters) if self._clusters else None

    def templates(self, read: Reader, sample_rate: int) -> np.ndarray | None:
        """The templates for the input that `read` reads."""
        own = [_read_stretch(stretch, read, sample_rate) for stretch in self.stretches]
        return _templates(self._clusters + own) if own else self.shared

    @property
    def settings(self) -> dict[str, str]:
        """As a manifest records them, with files as hashes."""
        texts = [as_text(one) if is_stretch(one) else digest(Path(one)) for one in self._given]
        return {"examples": " ".join(texts)} if texts else {}


def _read_stretch(stretch: Span, read: Reader, sample_rate: int) -> Cluster:
    name, (start_s, end_s) = f"the example {as_text(stretch)}", stretch
    try:
        audio = read(start_s, min(end_s, start_s + LONGEST_SOUND_S))
    except InputError as error:
        raise InputError(f"{name} is past the end: {error}") from error
    return _describe(name, audio, sample_rate)


def _load(example: Any) -> Cluster:
    if isinstance(example, str | os.PathLike):
        from bgmsep import media

        return _describe(f"the example {example}", *media.read(example, end_s=LONGEST_SOUND_S))
    audio, rate = as_channels(CPU.admit(example[0]), "example"), checked_rate(example[1])
    return _describe("the example", audio[:, : LONGEST_SOUND_S * rate], rate)


def _describe(name: str, audio: Array, sample_rate: int) -> Cluster:
    import soxr

    sound = to_numpy(audio).mean(0, dtype=np.float32)
    if len(sound) < _SHORTEST_S * sample_rate:
        raise InputError(f"{name} is under {_SHORTEST_S} s long, or past the end; give a few seconds of the sound")
    if not sound.any() or not np.isfinite(sound).all():
        raise InputError(f"{name} is silent, or holds NaN; give one in which the sound to keep is heard")
    return describe(soxr.resample(sound, sample_rate, RATE))


def _templates(clusters: list[Cluster]) -> np.ndarray:
    return summarise(clusters, MOST_TEMPLATES * min(len(clusters), _MOST_APART)).spectra.T
