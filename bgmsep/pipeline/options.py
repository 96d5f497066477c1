"""Everything that a user can ask of a cleaning, as one object that travels from the command to the method."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Number, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from bgmsep.backend.arrays import Array
from bgmsep.backend.devices import Device
from bgmsep.errors import InputError
from bgmsep.methods import Method
from bgmsep.models.registry import SHIPPED
from bgmsep.pipeline.examples import as_examples, is_stretch
from bgmsep.pipeline.ranges import Envelope, Range, as_ranges, as_text
from bgmsep.support import PathLike, Span

if TYPE_CHECKING:
    from bgmsep.bank import Bank

Song: TypeAlias = PathLike | tuple[Array, int]

SEPARATOR_OPTIONS = ("method", "bank", "reference", "examples", "all_music", "strength", "prior", "device")


@dataclass(frozen=True)
class Options:
    """How to clean. Every function that cleans takes these as keywords.

    Args:
        method: "auto", "neural", "self-nmf", "template-nmf", "lms", "cancel", a plugin's name, or a function.
        bank: Event templates and music tracks, as a `Bank` or its path.
        reference: The song to remove, as a path or (array, sample_rate); or a list of songs. Other music stays.
        examples: Music-free samples of the sound to keep: paths, (array, sample_rate), or (start_s, end_s) of the
            input, which is then left as it is. They take the place of a bank's classes.
        all_music: Beside known tracks, also remove other music, even where the two overlap.
        strength: The share of the music to remove; 0 leaves the audio alone.
        prior: The network: "large", "small", or the path of weights from `bgmsep train`. False runs the plain method.
        device: "auto", "cpu" or "cuda".
        events: [(start_s, end_s), ...] where the wanted sound is, if known.
        label: The event's class in the bank, if known.
        has_music: False passes the audio through unchanged.
        only: [(start_s, end_s), ...] to clean, leaving the rest as it is; an empty list cleans nothing. A third number
            is that range's own strength, an end of None is the end, and a later range covers an earlier one.
        keep: [(start_s, end_s), ...] to leave as they are, even within `only`.
        track: Files only: the audio track to clean, from 1. The default is every one that the output can hold.
        start_s: Files only: with `end_s`, write just this part.
        format: Files only: the output's extension, such as "wav" for a video's sound alone.
        save_music: Files only: also write what was removed, as `name.music.ext`.
        overwrite: Files only: replace existing outputs. An input is never replaced.

    Example:
        >>> bgmsep.Options(reference="song.mp3", strength=0.5).reference
        ('song.mp3',)
    """

    method: str | Method = "auto"
    bank: "Bank | PathLike | None" = None
    reference: Any = ()  # held as a tuple of songs
    all_music: bool = False
    strength: float = 1.0
    prior: bool | PathLike = True
    device: str | Device = "auto"
    events: Sequence[Span] | None = None
    label: str | None = None
    has_music: bool | None = None
    track: int | None = None
    start_s: float = 0.0
    end_s: float | None = None
    format: str | None = None
    save_music: bool = False
    overwrite: bool = False
    only: Sequence[Range] | None = None
    keep: Sequence[Span] = ()
    examples: Any = ()  # held as a tuple

    def __post_init__(self) -> None:
        object.__setattr__(self, "reference", _as_songs(self.reference))
        object.__setattr__(self, "examples", as_examples(self.examples))
        object.__setattr__(self, "events", _as_spans(self.events))
        object.__setattr__(self, "only", as_ranges("only", self.only))
        object.__setattr__(self, "keep", as_ranges("keep", self.keep) or ())
        if not isinstance(self.strength, Real) or not 0 <= self.strength <= 1:
            raise InputError(f"a strength of {self.strength!r} is out of range; use 0 (leave alone) to 1 (remove all)")
        if not 0 <= self.start_s < (math.inf if self.end_s is None else self.end_s):
            raise InputError("the part to clean is empty; give a start from 0, and an end after it")
        if self.reference and self.method in ("neural", "self-nmf", "template-nmf"):
            raise InputError(f"{self.method} cannot use a reference; use the method auto or lms")
        if self.examples and self.method in ("neural", "self-nmf", "cancel"):
            raise InputError(f"{self.method} cannot use an example; use the method auto or template-nmf")
        if self.method in ("cancel", "lms") and self.all_music:
            raise InputError(f"{self.method} uses no mask, so it cannot remove all music; use the method auto")

    @property
    def is_part(self) -> bool:
        return self.start_s > 0 or self.end_s is not None

    @property
    def ranges(self) -> list[Range]:
        return [*(self.only or ()), *self.keep]

    @property
    def claimed(self) -> list[Span]:
        """The ranges to clean that have an end. These are taken to hold music, however little of it is heard."""
        if self.reference and self.bank is None and not self.all_music:
            return []
        return [(one[0], one[1]) for one in self.only or () if one[1] < math.inf and one[2:] != (0,)]

    @property
    def range_settings(self) -> dict[str, str]:
        """`only` and `keep`, where given, as a manifest records them."""
        given = {"only": self.only, "keep": self.keep or None}
        return {name: " ".join(map(as_text, ranges)) for name, ranges in given.items() if ranges is not None}

    def envelope(self, sample_rate: int, strength: float) -> Envelope | None:
        """The ranges, with `strength` for those that have none of their own. None if there are no ranges."""
        keep = [*self.keep, *filter(is_stretch, self.examples)]  # an example is free of music
        return None if self.only is None and not keep else Envelope.of(self.only, keep, strength, sample_rate)

    @property
    def files(self) -> list[Path]:
        """The inputs that these options name."""
        named = self.bank, *self.reference, *self.examples, self.prior
        return [Path(given) for given in named if isinstance(given, str | Path)]

    def for_separator(self) -> "Options":
        """Without all that is about one recording or its output."""
        return Options(**{name: getattr(self, name) for name in SEPARATOR_OPTIONS})

    def for_workers(self) -> "Options":
        """With absolute paths, which a process in another folder or on another machine can load."""
        bank = getattr(self.bank, "path", self.bank)
        sounds = *self.reference, *(one for one in self.examples if not is_stretch(one))
        if (self.bank is not None and bank is None) or not all(isinstance(one, str | os.PathLike) for one in sounds):
            raise InputError("many files need their bank, references and examples as files; save them, and give paths")
        prior = self.prior if isinstance(self.prior, bool) or self.prior in SHIPPED else Path(self.prior).absolute()
        songs = tuple(Path(song).absolute() for song in self.reference)
        examples = tuple(one if is_stretch(one) else Path(one).absolute() for one in self.examples)
        return replace(self, bank=bank and Path(str(bank)).absolute(), reference=songs, examples=examples, prior=prior)


def check_array_options(names: Iterable[str]) -> None:
    """Refuse options that only files take."""
    known = ("events", "label", "only", "keep", *SEPARATOR_OPTIONS[1:])
    if unknown := [name for name in names if name not in known]:
        raise TypeError(f"arrays take no option {unknown[0]!r}; use {', '.join(known)}")


def _as_songs(reference: Song | Sequence[Song] | None) -> tuple:
    if isinstance(reference, tuple | list) and not (len(reference) == 2 and isinstance(reference[1], Number)):
        return tuple(reference)
    return () if reference is None else (reference,)


def _as_spans(events: Sequence[Span] | None) -> tuple[Span, ...] | None:
    try:
        spans = tuple((float(start), float(end)) for start, end in (() if events is None else events))
    except (TypeError, ValueError) as error:
        raise InputError(f"events={events!r} is not a list of pairs; write [(start_s, end_s), ...]") from error
    for start, end in spans:
        if not 0 <= start < end:
            raise InputError(
                f"the event {start:g}:{end:g} is empty or negative; give its start, then its end, in seconds"
            )
    return spans or None
