"""Gather the recordings of each class, from folders or from annotations."""

from collections import defaultdict
from pathlib import Path

from bgmsep.bank.bank import Excerpt
from bgmsep.errors import BankError
from bgmsep.media import find_media
from bgmsep.support.annotations import Annotations


def from_folders(root: Path) -> dict[str, list[Excerpt]]:
    """Each subfolder is a class. Files directly in `root` form a class named after it."""
    classes = defaultdict(list)
    for path in find_media(root):
        folders = path.relative_to(root).parts[:-1]
        classes[folders[0] if folders else root.resolve().stem].append(Excerpt(path))
    if not classes:
        raise BankError(f"{root} holds no audio or video; give a folder with a subfolder for each class")
    return classes


def from_annotations(root: Path, annotations: Annotations) -> dict[str, list[Excerpt]]:
    """The music-free training rows whose files are under `root`, cut to their boundaries."""
    rows = annotations.rows
    if all(row.has_music is None for row in rows):
        raise BankError(f"{annotations.path} does not say which clips are free of music; add a haveBGM column")
    has_splits = any(row.split for row in rows)
    if not has_splits and annotations.path.name.startswith("PM400"):
        raise BankError(
            f"{annotations.path} mixes training and test clips; keep AVE-PM's other four CSV files beside it"
        )
    classes, files = defaultdict(list), list(find_media(root))
    annotations.check_unambiguous(files)
    for path in files:
        for row in annotations.rows_for(path):
            if row.label and row.has_music is False and (row.split in ("train", "training") or not has_splits):
                classes[row.label].append(Excerpt(path, *row.event or ()))
    if not classes:
        raise BankError(f"no music-free training row of {annotations.path} names a file in {root}; check both paths")
    return classes
