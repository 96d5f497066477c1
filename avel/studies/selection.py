"""The clips that a study runs on: a whole dataset, or a subset of it listed in a file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from avel.config import Config
from avel.data import cache
from avel.data.csv_files import write_rows
from avel.data.dataset import SPLIT_NAMES, Clip, Dataset
from avel.data.loading import load_dataset
from bgmsep import InputError
from bgmsep.media import read_frames
from bgmsep.support import Annotations, name_key, progress_bar

_PUBLISHED_CLASSES = {"ave": 28, "ave-pm": 86}


@dataclass(frozen=True)
class Selection:
    config: Config
    whole: Dataset
    dataset: Dataset  # `whole`, or a part of it

    @classmethod
    def load(cls, config: Config, subset: Path | None = None) -> "Selection":
        whole = load_dataset(config.data)
        return cls(config, whole, whole.only(_listed(subset, whole)) if subset else whole)

    @property
    def is_subset(self) -> bool:
        return self.dataset is not self.whole

    @property
    def published(self) -> str:
        """Which of the paper's datasets the labels are, "ave" or "ave-pm"; or "" for others, even in their layout."""
        kind = self.config.data.kind
        return kind if _PUBLISHED_CLASSES.get(kind) == len(self.whole.classes) else ""

    @property
    def name(self) -> str:
        path = self.config.path.resolve()
        name = self.published.upper() or (path.parent.name if path.stem == "avel" else path.stem)
        return name + " subset" * self.is_subset

    @property
    def size(self) -> str:
        return f"{len(self.dataset.clips):,} clips in {len({clip.label for clip in self.dataset.clips})} classes"

    @property
    def notes(self) -> list[str]:
        size = [f"{self.name}: {self.size}"] * self.is_subset
        return [*filter(None, [self.config.data.note]), *self.dataset.notes, *size]


def frame_sizes(clips: Sequence[Clip], config: Config) -> list[tuple[int, int]]:
    """Each clip's width and height, as a player shows them."""

    def size_of(path: Path) -> str:
        _, height, width, _ = read_frames(path, [0]).shape
        return json.dumps([width, height])

    videos = progress_bar(len(clips), "clip", iterable=[c.video for c in clips], desc="Reading sizes", leave=False)
    with cache.memo(config.work / "sizes.sqlite") as remember:
        return [tuple(json.loads(remember(path, partial(size_of, path)))) for path in videos]


def write_subset(path: Path, dataset: Dataset) -> None:
    rows = [
        {"sample_id": clip.name, "label": dataset.classes[clip.label], "split": clip.split, "video_id": clip.source}
        for clip in dataset.clips
    ]
    write_rows(path, rows)


def _listed(path: Path, whole: Dataset) -> list[Clip]:
    """The file only chooses clips. Its other columns must agree, which catches another dataset's list."""
    by_name, clips = {name_key(clip.name): clip for clip in whole.clips}, {}
    for row in Annotations(path).rows:
        clip = by_name.get(name_key(row.clip))
        if clip is None:
            raise InputError(f"{path} lists the clip {row.clip!r}, which the dataset lacks; give its own subset")
        label = whole.classes[clip.label]
        if row.label not in (None, label) or SPLIT_NAMES.get(row.split or clip.split) != clip.split:
            raise InputError(
                f"{path} disagrees with the dataset, where {clip.name!r} is a {clip.split} clip of {label!r}; "
                "give that dataset's own subset, or correct the row"
            )
        clips[clip.name] = clip
    return list(clips.values())
