"""Read AVE-PM, AVE, or a user's own CSV file as a `Dataset`."""

import csv
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from avel.config import Data
from avel.data.dataset import SPLIT_NAMES, SPLITS, Clip, Dataset, divide
from bgmsep import InputError
from bgmsep.media import find_media
from bgmsep.support import AVE_PM_MASTER, Annotations, Row, ave_pm_classes, name_key

# The classes that the paper's release leaves uncleaned.
_AVE_PM_MUSICAL = frozenset({3, 4, 8, 13, 18, 26, 27, 29, 31, 33, 43, 50, 51, 53, 55, 57, 68, 75, 80})
_AVE_MUSICAL = ("Accordion", "Acoustic guitar", "Banjo", "Flute", "Mandolin", "Shofar", "Ukulele", "Violin, fiddle")


class MediaIndex:
    """The media files of a folder, by name."""

    def __init__(self, folder: Path) -> None:
        self._files: dict[str, list[Path]] = defaultdict(list)
        for path in find_media(folder) if folder.is_dir() else ():
            relative = path.relative_to(folder)
            names = (relative.as_posix(), relative.with_suffix("").as_posix(), path.name, path.stem)
            for key in {name_key(name) for name in names}:
                self._files[key].append(path)

    def find(self, name: str) -> Path | None:
        """The file of that name, with or without its extension and folders."""
        files = self._files.get(name_key(name), [])
        if len(files) > 1:
            raise InputError(
                f"{name!r} could be {files[0]} or {files[1]}; give its folder and extension, or remove one"
            )
        return files[0] if files else None


def load_dataset(data: Data) -> Dataset:
    """A clip whose video is not found has `video` None; `avel check` lists those."""
    dataset = {"csv": _own, "ave-pm": _ave_pm, "ave": _ave}[data.kind](
        Path(data.annotations), MediaIndex(Path(data.videos))
    )
    if unknown := [name for name in map(str, data.musical_classes) if name not in dataset.classes]:
        raise InputError(f"musical_classes names {unknown[0]!r}, which no clip has; check its spelling")
    return replace(
        dataset, musical=dataset.musical | {dataset.classes.index(str(name)) for name in data.musical_classes}
    )


def _own(path: Path, videos: MediaIndex) -> Dataset:
    rows = [row for row in Annotations(path).rows if not row.audio_irrelevant]  # an event is both seen and heard
    if not rows:
        raise InputError(f"{path} marks every clip's audio as irrelevant; add clips whose event can be heard")
    for row in rows:
        if not row.label:
            raise InputError(f"{path}: the clip {row.clip!r} has no label; give it a class")
        if (row.split or rows[0].split) and row.split not in SPLIT_NAMES:
            raise InputError(f"{path}: the clip {row.clip!r} has the split {row.split or ''!r}; use train, val or test")
    if any(row.split for row in rows) and not rows[0].split:
        raise InputError(f"{path}: the clip {rows[0].clip!r} has no split; give every clip one, or none")
    if not rows[0].split:
        split_of = divide_each_class({row.video or row.clip: row.label for row in rows})
        rows = [replace(row, split=split_of[row.video or row.clip]) for row in rows]
    return _from_rows(rows, sorted({str(row.label) for row in rows}), videos)


def divide_each_class(class_of: Mapping[str, Hashable]) -> dict[str, str]:
    """Each source's split, at 7:1:2 within its class."""
    by_class = [divide(s for s, own in class_of.items() if own == label) for label in set(class_of.values())]
    return {source: split for part in by_class for source, split in part.items()}


def _ave_pm(folder: Path, videos: MediaIndex) -> Dataset:
    for name in (AVE_PM_MASTER, "class_name_mapping.csv", *(f"{split}.csv" for split in SPLITS)):
        if not (folder / name).is_file():
            raise InputError(f"{folder} lacks {name}; set data.annotations to the folder with AVE-PM's five CSV files")
    rows = [row for row in Annotations(folder / AVE_PM_MASTER).rows if row.split in SPLITS]
    return replace(_from_rows(rows, list(ave_pm_classes(folder).values()), videos), musical=_AVE_PM_MUSICAL)


def _from_rows(rows: list[Row], classes: list[str], videos: MediaIndex) -> Dataset:
    ids, clips = {name: number for number, name in enumerate(classes)}, []
    for row in rows:
        clip = Clip(
            row.clip, SPLIT_NAMES[str(row.split)], ids[str(row.label)], row.event, row.video or row.clip, row.has_music
        )
        if own := videos.find(row.clip):
            clips.append(replace(clip, video=own))
        else:
            clips.append(replace(clip, video=videos.find(clip.source), start_s=row.start_s, is_cut=True))
    return Dataset(classes, clips)


def _ave(folder: Path, videos: MediaIndex) -> Dataset:
    """Clips are named by row, since some videos stand twice."""
    import h5py

    path = folder / "Annotations.txt"
    split_of: dict[int, str] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file, delimiter="&") if row and row[0] != "Category"]
        for split in SPLITS:
            with h5py.File(folder / f"{split}_order.h5") as order:
                split_of |= dict.fromkeys(order["order"][:].tolist(), split)
        classes = list(dict.fromkeys(row[0] for row in rows))
        clips = [
            Clip(str(n), split_of[n], classes.index(name), (int(on), int(off)) if int(on) < int(off) else None, video)
            for n, (name, video, _, on, off) in enumerate(rows)
        ]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{folder} does not hold AVE's Annotations.txt and *_order.h5 as published ({error})"
        ) from error
    musical = frozenset(number for number, name in enumerate(classes) if name in _AVE_MUSICAL)
    return Dataset(classes, [replace(clip, video=videos.find(clip.source)) for clip in clips], musical)
