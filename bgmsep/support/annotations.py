"""Read event boundaries, classes and music flags from a CSV file in AVE-PM's columns."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from bgmsep.errors import InputError
from bgmsep.support.files import absolute, identity, same_file
from bgmsep.support.findings import Span
from bgmsep.support.times import parse_time

_COLUMNS = {
    "clip": ("sampleid", "path", "file", "filename"),
    "onset": ("onset",),
    "offset": ("offset",),
    "label": ("label", "class", "classname", "category"),
    "music": ("havebgm", "hasbgm", "hasmusic"),
    "irrelevant": ("audioirrelevant",),
    "split": ("split",),
    "video": ("videoid",),
    "start": ("start",),
    "eventstart": ("eventstart",),
    "eventend": ("eventend",),
    "classid": ("classid",),
}
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True) | dict.fromkeys(("0", "0.0", "false", "no", "n"), False)
AVE_PM_MASTER, _NAMES, _SPLITS = "PM400-to-AVEPM.csv", "class_name_mapping.csv", ("train", "val", "test")
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")  # the quote that keeps a spreadsheet from running a name
_INVISIBLE = str.maketrans("\xa0", " ", "\0\u200b\ufeff")  # each would make a second class of one label
_LARGEST_BYTES = 200_000_000


@dataclass(frozen=True)
class Row:
    clip: str
    event: Span | None
    label: str | None
    has_music: bool | None
    split: str | None
    video: str | None  # the source video that the clip was cut from
    video_event: Span | None  # the event on that video's timeline
    start_s: float  # where the clip starts in that video
    audio_irrelevant: bool = False  # the event is seen, but the sound is not the event's


class Known(NamedTuple):
    """What the rows say about one file."""

    events: list[Span] | None = None
    label: str | None = None
    has_music: bool | None = None


class Annotations:
    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, _with_ave_pm(path, _read_rows(path))
        heard = [replace(r, event=None, video_event=None, label=None) if r.audio_irrelevant else r for r in self.rows]
        self._by_name: dict[str, list[Row]] = defaultdict(list)
        for row in heard:
            self._by_name[_spelling(row.clip)].append(row)
        clips = set(map(name_key, self._by_name))
        for row in heard:
            if row.video and name_key(row.video) not in clips:
                self._by_name[_spelling(row.video)].append(replace(row, event=row.video_event))
        self._by_file: dict[Hashable, str] = {}
        self._by_tail: dict[str, str] = {}
        for name in self._by_name:
            self._index(name)
        for tail, name in list(self._by_tail.items()):
            self._by_tail.setdefault(name_key(tail), name)  # a number as it is spelled comes first

    def _index(self, name: str) -> None:
        """A name with folders may be a path, from here or from the table's folder. Otherwise it is the end of one."""
        tail = name.rpartition("../")[2]
        files = [file for file in (Path(name), self.path.parent / name) if "/" in name and os.path.isfile(file)]
        for file in files:
            self._by_tail.setdefault(_spelling(str(absolute(file))), name)
            self._by_file[identity(file)] = name
        if tail == name or not files:
            self._by_tail.setdefault(tail, name)

    def _name_of(self, file: Path) -> str | None:
        """The name in the table that fits the file most closely."""
        parts = _spelling(str(absolute(file))).split("/")
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            stem = os.path.splitext(tail)[0]
            for key in (tail, stem, _plain_number(stem)):
                if key in self._by_tail:
                    return self._by_tail[key]
        return self._by_file.get(identity(file)) if self._by_file else None

    def rows_for(self, file: Path) -> list[Row]:
        """The rows that name this file: by its path, by the end of it, or by its name with or without its extension.

        A row whose audio is irrelevant comes without its event and class, which say nothing about its sound.
        """
        return self._by_name.get(self._name_of(file) or "", [])

    def check_unambiguous(self, files: Iterable[Path]) -> None:
        """Refuse a row that could mean two of these files, or one of them and another beside the table."""
        meant: dict[str, Path] = {}
        folder = absolute(self.path.parent)
        for file in files:
            if (name := self._name_of(file)) is None:
                continue
            is_beside = os.path.isfile(folder / name) and absolute(file).is_relative_to(folder)
            other = meant.setdefault(name, folder / name if is_beside else file)
            if other != file and not same_file(other, file):
                raise InputError(
                    f"{self.path}: {name!r} could be {other} or {file}; write its folder and extension in that row"
                )

    def about(self, file: Path) -> Known:
        rows = self.rows_for(file)
        labels, flags = {row.label for row in rows}, {row.has_music for row in rows}
        events = sorted({row.event for row in rows if row.event})
        return Known(
            events or None,
            labels.pop() if len(labels) == 1 else None,
            True if True in flags else False if flags == {False} else None,
        )


def name_key(name: str) -> str:
    """Equal for the spellings of one clip's name."""
    return _plain_number(_spelling(name))


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", str(PurePosixPath(name.replace("\\", "/"))))  # macOS decomposes accents


def _plain_number(name: str) -> str:
    """Spreadsheets drop leading zeros from numbers, and data frames add ".0"."""
    return name.removesuffix(".0").lstrip("0") or "0" if re.fullmatch(r"\d+(\.0)?", name) else name


def _read_rows(path: Path) -> list[Row]:
    rows, faults = [], []
    flags: dict[str, bool] = {}
    for line, cells in _read_table(path, "clip"):
        try:
            rows.append(row := _parse_row(cells))
            if row.has_music is not None and flags.setdefault(row.clip, row.has_music) != row.has_music:
                raise ValueError(f"haveBGM contradicts an earlier row of {row.clip!r}; make them agree")
        except ValueError as error:
            faults.append((line, error))
    if faults:
        others = ", ".join(str(line) for line, _ in faults[1:21]) + ", ..." * (len(faults) > 21)
        raise InputError(
            f"{path}, line {faults[0][0]}: {faults[0][1]}" + (f" (also bad: line {others})" if others else "")
        )
    if not rows:
        raise InputError(f"{path} has no rows under its header; add one for each clip")
    return rows


def _parse_row(cells: dict[str, str]) -> Row:
    if not cells["clip"]:
        raise ValueError("the sample_id is empty; name the clip, or remove the row")
    return Row(
        cells["clip"],
        _parse_span(cells.get("onset", ""), cells.get("offset", "")),
        re.sub(r"^(\d+)\.0$", r"\1", cells.get("label", "")) or None,
        _parse_flag("haveBGM", cells.get("music", "")),
        cells.get("split", "").lower() or None,
        cells.get("video") or None,
        _parse_span(cells.get("eventstart", ""), cells.get("eventend", "")),
        parse_time(cells["start"]) if cells.get("video") and cells.get("start") else 0.0,
        bool(_parse_flag("audio_irrelevant", cells.get("irrelevant", ""))),
    )


def _parse_flag(column: str, cell: str) -> bool | None:
    if cell and cell.lower() not in _FLAGS:
        raise ValueError(f"{column} is {cell!r}; write 1 or 0, yes or no, or true or false")
    return _FLAGS.get(cell.lower())


def _parse_span(start: str, end: str) -> Span | None:
    if not start and not end:
        return None
    span = parse_time(start), parse_time(end)
    if span[0] > span[1]:
        raise ValueError(f"the event ends at {end}, before it starts at {start}; swap or correct them")
    return span if span[0] < span[1] else None


def _read_table(path: Path, needed: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and known cells. Rows above the header and blank rows are passed over."""
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path} is over 200 MB, too large for annotations; check the path")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    lines = io.StringIO(text).readlines()
    try:
        start, delimiter, header = _find_header(path, lines, needed)
        columns = {key: header.index(n) for key, names in _COLUMNS.items() for n in reversed(names) if n in header}
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
        for cells in reader:
            line, cells = start + 1 + reader.line_num, [cell.translate(_INVISIBLE).strip() for cell in cells]
            if not any(cells) or list(map(_plain, cells)) == header:
                continue
            if any(cells[len(header) :]) or len(cells) <= max(columns.values()):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} values under {len(header)} columns; correct the row"
                )
            yield line, {key: _FORMULA_GUARD.sub("", cells[index]) for key, index in columns.items()}
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}); check its quotes") from error


def _find_header(path: Path, lines: list[str], needed: str) -> tuple[int, str, list[str]]:
    known = {name for names in _COLUMNS.values() for name in names}
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [_plain(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            named = [name for name in header if name in known]
            if set(named) & set(_COLUMNS[needed]) and len(named) > 1:
                if len(set(named)) < len(named) or ("onset" in named) != ("offset" in named):
                    raise InputError(
                        f"{path}, line {start + 1}: a column stands twice, or onset lacks offset; correct the header"
                    )
                if "start" in named and not {"onset", "videoid"} & set(named):
                    raise InputError(
                        f"{path}, line {start + 1}: name the event's columns onset and offset, not start and end"
                    )
                return start, delimiter, header
    raise InputError(f"{path} has no header row; name its columns sample_id, onset, offset, label and haveBGM")


def _plain(name: str) -> str:
    return re.sub(r"\(.*\)|[^a-z]", "", name.lower())


def ave_pm_classes(folder: Path) -> dict[str, str]:
    """Each class's name by its id in the split files."""
    return {cells["classid"]: cells["label"] for _, cells in _read_table(folder / _NAMES, "classid")}


def _with_ave_pm(path: Path, rows: list[Row]) -> list[Row]:
    """AVE-PM spreads its facts over five files, with two numberings of the classes. Join them when all are there."""
    splits = {split: path.with_name(f"{split}.csv") for split in _SPLITS}
    files = [path.with_name(AVE_PM_MASTER), path.with_name(_NAMES), *splits.values()]
    if path not in files or not all(file.exists() for file in files):
        return [replace(row, split=row.split or path.stem) for row in rows] if path.stem in _SPLITS else rows
    names = ave_pm_classes(path.parent)
    placed = {
        row.clip: (split, names.get(row.label or "")) for split, file in splits.items() for row in _read_rows(file)
    }
    master = {row.clip: row for row in (rows if path.name == AVE_PM_MASTER else _read_rows(files[0]))}
    joined = []
    for row in rows:
        split, label = placed.get(row.clip, ("none", None))
        joined.append(replace(master.get(row.clip, row), event=row.event, split=split, label=label))
    return joined
