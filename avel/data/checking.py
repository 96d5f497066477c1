"""Find what would spoil a long run, before it starts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from avel.config import Data
from avel.data.dataset import SECONDS, SPLITS, Clip, Dataset
from avel.data.loading import MediaIndex
from bgmsep import MediaError
from bgmsep.media import AudioStream
from bgmsep.support import digest


def find_problems(dataset: Dataset, data: Data, *, open_files: bool) -> Iterator[str]:
    """Each problem as one line. Opening every file takes a few milliseconds apiece."""
    for split in SPLITS:
        if not dataset.split(split):
            yield f"no clip is in the {split} split; add some, or more source videos"
    for name, count in Counter(clip.name for clip in dataset.clips).items():
        if count > 1:
            yield f"clip {name!r} has {count} rows; a clip has one event, so keep one"
    trained = {clip.label for clip in dataset.split("train")}
    for label in sorted({clip.label for clip in dataset.clips} - trained):
        yield f"class {dataset.classes[label]!r} has no training clip; add one, or correct the label"
    if data.kind == "csv":  # the published splits are taken as they are
        yield from _leaks(dataset)
    for first, second in itertools.combinations(dataset.classes, 2):
        if first.casefold() == second.casefold():
            yield f"the classes {first!r} and {second!r} differ only in case; spell them alike"
    if not data.features and not any(clip.video for clip in dataset.clips):
        example = f"{dataset.clips[0].name}.mp4"
        yield f"{data.videos} holds no clip's video, such as {example}; set data.videos to the folder that does"
        return
    clean = MediaIndex(Path(data.music_free_audio)) if data.music_free_audio else None
    for clip in dataset.clips:
        if clip.event and clip.event[1] > SECONDS + 0.5:
            yield f"clip {clip.name!r} has its event end at {clip.event[1]:g} s; clips are {SECONDS} s, so cut it"
        if clean and not clean.find(clip.name):
            yield f"clip {clip.name!r} has no file in {data.music_free_audio}; add it, or unset music_free_audio"
        if data.features:
            continue
        if clip.video is None:
            yield f"clip {clip.name!r} has no video in {data.videos}; add it, or remove its row"
        elif open_files:
            try:
                if not (audio := AudioStream.open(clip.video)).has_video:
                    yield f"{clip.video} has no video stream; give a video"
                if 0 < (length_s := audio.file_duration_s) <= clip.start_s + (clip.event[0] if clip.event else 0):
                    yield f"clip {clip.name!r} starts, or its event does, after its video ends at {length_s:.1f} s"
            except MediaError as error:
                yield str(error)


def _leaks(dataset: Dataset) -> Iterator[str]:
    splits = defaultdict(set)
    for clip in dataset.clips:
        splits[clip.source].add(clip.split)
    for source, found in splits.items():
        if len(found) > 1:
            yield f"the source {source!r} is in both {' and '.join(sorted(found))}; keep its clips in one split"
    by_size = defaultdict(list)
    for clip in dataset.clips:
        if clip.video:
            by_size[clip.video.stat().st_size].append(clip)
    first_with: dict[str, Clip] = {}
    for clip in (clip for alike in by_size.values() if len({c.split for c in alike}) > 1 for clip in alike):
        twin = first_with.setdefault(digest(Path(str(clip.video))), clip)
        if twin.split != clip.split and twin.source != clip.source:
            yield f"{twin.video} ({twin.split}) and {clip.video} ({clip.split}) are the same file; remove one"
