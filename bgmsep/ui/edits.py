"""What the user has marked, as keywords for `clean_file` and as the command that does the same."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bgmsep import InputError
from bgmsep.support import Span
from bgmsep.ui.opened import LONGEST_HOURS, Opened, OpenedFiles


class Mark(NamedTuple):
    """In whole numbers, which a command states exactly."""

    start_cs: int
    end_cs: int
    percent: int = 0  # of the music to remove

    @property
    def span(self) -> Span:
        return _seconds(self.start_cs), _seconds(self.end_cs)

    def overlaps(self, other: "Mark") -> bool:
        return self.start_cs < other.end_cs and other.start_cs < self.end_cs

    def __str__(self) -> str:
        return f"{_clock(self.start_cs)}-{_clock(self.end_cs)}"


@dataclass(frozen=True)
class Edits:
    marks: tuple[Mark, ...] = ()  # a later one covers an earlier one
    rest_percent: int = 100  # where there is no mark
    examples: tuple[Mark, ...] = ()
    songs: tuple[str, ...] = ()  # keys
    all_music: bool = False

    @classmethod
    def checked(cls, fields: Any) -> "Edits":
        """From the page's JSON, in which what is left out has its default."""
        try:
            marks, examples = (tuple(Mark(*map(int, m)) for m in fields.get(key, ())) for key in ("marks", "examples"))
            songs = tuple(dict.fromkeys(map(str, fields.get("songs", ()))))
            edits = cls(marks, int(fields.get("rest", 100)), examples, songs, bool(songs and fields.get("all_music")))
            for start, end, percent in (*marks, *examples, (0, 1, edits.rest_percent)):
                if not (0 <= start < end <= LONGEST_HOURS * 360_000 and 0 <= percent <= 100):
                    raise ValueError
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise InputError("the edits cannot be read; undo the last one, or reload the page") from error
        return edits

    def options(self, files: OpenedFiles) -> dict[str, Any]:
        only, keep = self._only_and_keep()
        rest = [(0, None, self.rest_percent / 100)] * bool(self.rest_percent)
        return {
            "only": [*rest, *((*mark.span, mark.percent / 100) for mark in only)] if only else None,
            "strength": 1.0 if only else self.rest_percent / 100,
            "keep": [mark.span for mark in keep],
            "examples": [mark.span for mark in self.examples],
            "reference": [files[key].path for key in self.songs],
            "all_music": self.all_music,
        }

    def command(self, files: OpenedFiles, source: Opened, output: Path) -> str:
        only, keep = self._only_and_keep()
        flags = [("-o", _word(output))]
        if only and self.rest_percent:
            flags.append(("--only", "0-" + _strength(self.rest_percent)))
        elif not only and self.rest_percent < 100:
            flags.append(("--strength", f"{self.rest_percent / 100:g}"))
        flags += [("--only", f"{mark}{_strength(mark.percent)}") for mark in only]
        flags += [("--keep", str(mark)) for mark in keep]
        flags += [("--example", str(mark)) for mark in self.examples]
        flags += [("--reference", _word(files[key].shown)) for key in self.songs]
        words = [word for flag in flags for word in flag] + ["--all-music"] * self.all_music
        return shlex.join(["bgmsep", "clean", _word(source.shown), *words])

    def _only_and_keep(self) -> tuple[list[Mark], list[Mark]]:
        """`keep` covers everything, so a mark that a later one cleans into goes under `only`, at strength 0."""
        only: list[Mark] = []
        keep: list[Mark] = []
        for index, mark in enumerate(self.marks):
            is_covered = any(later.percent and later.overlaps(mark) for later in self.marks[index + 1 :])
            (only if mark.percent or is_covered else keep).append(mark)
        return only, keep


def _clock(centiseconds: int) -> str:
    minutes, rest = divmod(centiseconds, 6000)
    return f"{minutes}:{rest / 100:05.2f}".removesuffix("0").removesuffix(".0")


def _seconds(centiseconds: int) -> float:
    """To the last bit as the command reads `_clock`, or a boundary could fall on another sample."""
    minutes, rest = divmod(centiseconds, 6000)
    return rest / 100 + 60 * minutes


def _strength(percent: int) -> str:
    return "" if percent == 100 else f"@{percent / 100:g}"


def _word(path: Path) -> str:
    """One that cannot be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
