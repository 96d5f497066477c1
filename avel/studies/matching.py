"""Landscape and portrait subsets with the same number of clips in every class and split: the paper's S-LM and S-PM."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from avel.data.dataset import SPLITS, Clip, Dataset, stable_hash
from avel.evaluation import tables
from avel.studies.class_map import ClassMap
from avel.studies.selection import Selection, frame_sizes, write_subset
from bgmsep import InputError
from bgmsep.support import atomic

MODES = ("landscape", "portrait")


@dataclass(frozen=True)
class Matched:
    sides: dict[str, Selection]  # by mode; a class has the same id in both
    class_map: ClassMap
    notes: list[str]

    @classmethod
    def of(cls, landscape: Selection, portrait: Selection, map_path: Path | None) -> "Matched":
        if _tall_share(landscape) > 0.5 > _tall_share(portrait):
            raise InputError(f"{landscape.config.path} has the portrait videos; name {portrait.config.path} first")
        class_map = ClassMap.between(landscape, portrait, map_path)
        subsets, shared = match([landscape.dataset, portrait.dataset], class_map.pairs)
        sides = [replace(side, dataset=subset) for side, subset in zip((landscape, portrait), subsets, strict=True)]
        notes = [*(side.config.data.note for side in sides), class_map.note, f"each subset has {sides[0].size}"]
        if shared:
            notes.append(f"{shared} clip(s) are left out, as their video_id or sample_id is in an earlier split")
        return cls(dict(zip(MODES, sides, strict=True)), class_map, list(dict.fromkeys(filter(None, notes))))

    def counts(self) -> list[dict[str, str | int]]:
        sizes = Counter((clip.label, clip.split) for clip in self.sides[MODES[0]].dataset.clips)
        return [
            {**dict(zip(MODES, pair, strict=True)), **{split: sizes[label, split] for split in SPLITS}}
            for label, pair in enumerate(self.class_map.pairs)
        ]

    def lines(self) -> list[str]:
        rows = self.counts()
        return tables.aligned([list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)])

    def write(self, folder: Path) -> list[str]:
        for mode, side in self.sides.items():
            write_subset(folder / f"{mode}.csv", side.dataset)
        with atomic(folder / "classes.toml") as draft:
            draft.write_text(self.class_map.text, "utf-8")
        return [*(f"{mode}.csv" for mode in MODES), "classes.toml"]


def _tall_share(side: Selection) -> float:
    """Of a few clips; a half where there are no videos to tell by."""
    clips = sorted((clip for clip in side.dataset.clips if clip.video), key=lambda clip: stable_hash(clip.name))[:9]
    return sum(height > width for width, height in frame_sizes(clips, side.config)) / len(clips) if clips else 0.5


def match(datasets: Sequence[Dataset], pairs: Sequence[tuple[str, str]]) -> tuple[list[Dataset], int]:
    """The subsets, and how many clips were left out to keep each source in one split of both.

    No clip changes its split, so what was held out stays held out. The larger side is drawn at random.
    """
    paired = [
        (side, names.index(dataset.classes[clip.label]), clip)
        for side, (dataset, names) in enumerate(zip(datasets, zip(*pairs, strict=True), strict=True))
        for clip in dataset.clips
        if dataset.classes[clip.label] in names
    ]
    home: dict[str, str] = {}
    pools: dict[tuple[int, int, str], list[Clip]] = defaultdict(list)
    for side, pair, clip in sorted(
        paired, key=lambda found: (SPLITS.index(found[2].split), stable_hash(found[2].name))
    ):
        if home.setdefault(clip.source, clip.split) == clip.split:
            pools[side, pair, clip.split].append(clip)
    chosen: list[list[Clip]] = [[] for _ in datasets]
    for pair, names in enumerate(pairs):
        for split in SPLITS:
            size = min(len(pools[side, pair, split]) for side in range(len(datasets)))
            if not size and split == "train":
                raise InputError(f"{names[0]!r} and {names[1]!r} do not both have training clips; unpair them")
            for side, clips in enumerate(chosen):
                clips += pools[side, pair, split][:size]
    if empty := [split for split in SPLITS if split not in {clip.split for clip in chosen[0]}]:
        raise InputError(
            f"no paired class has {empty[0]} clips in both datasets from sources of their own; "
            "add some, and give unrelated videos different video_id values"
        )
    subsets = [dataset.only(clips) for dataset, clips in zip(datasets, chosen, strict=True)]
    return subsets, len(paired) - sum(map(len, pools.values()))
