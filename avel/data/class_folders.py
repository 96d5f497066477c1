"""Recordings in a folder for each class, perhaps inside a folder for each split."""

import re
from collections import defaultdict
from pathlib import Path

from avel.data.dataset import SPLIT_NAMES, SPLITS, divide
from bgmsep import InputError
from bgmsep.media import find_media


def by_split(root: Path, *, by_class: bool = True, video_only: bool = False) -> dict[str, dict[str, list[Path]]]:
    """Files by split and class. The folder's own splits hold; missing ones are cut from its training files."""
    parts = {path: path.relative_to(root).parts for path in find_media(root, video_only=video_only)}
    has_splits = any(len(own) > 1 and SPLIT_NAMES.get(own[0].lower()) == "train" for own in parts.values())
    found: dict[str, dict[str, list[Path]]] = {split: defaultdict(list) for split in SPLITS}
    for path, own in parts.items():
        split = SPLIT_NAMES.get(own[0].lower()) if has_splits else "train"
        folders = own[has_splits:-1]
        if split and (folders or not by_class):
            if (name := "/".join(own)) != name.encode(errors="replace").decode():
                raise InputError(f"the name {name!a} is not UTF-8 text; rename that file or folder")
            found[split][folders[0] if by_class else ""].append(path)
    missing = [split for split in SPLITS[1:] if not found[split]]
    for label, paths in dict(found["train"]).items():
        split_of = divide((_recording(path) for path in paths), ["train", *missing])
        for split in ("train", *missing):
            found[split][label] = [path for path in paths if split_of[_recording(path)] == split]
    return found


def clip_rows(root: Path) -> list[dict[str, str]]:
    """A clips.csv for the videos in class folders, with empty columns for what folders cannot say."""
    return [
        {
            "sample_id": path.relative_to(root).as_posix(),
            "onset": "",
            "offset": "",
            "label": label,
            "haveBGM": "",
            "split": split,
            "video_id": source_of(path, root),
        }
        for split, classes in by_split(root, video_only=True).items()
        for label, paths in classes.items()
        for path in paths
    ]


def source_of(path: Path, root: Path) -> str:
    """The `video_id` of a file under `root`."""
    return path.relative_to(root).with_name(_recording(path)).as_posix()


def _recording(path: Path) -> str:
    """Takes of one recording, named as in UCF101 (g01_c02) or ESC-50 (1234-B), count as one."""
    return re.sub(r"(?<=g\d\d)[-_]c\d\d$|(?<=\d)-[A-Z]$", "", path.stem)
