"""Build a dataset of MP4 clips from class folders and a music folder."""

import colorsys
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile

from avel.config import template
from avel.data.csv_files import write_rows
from avel.data.dataset import SECONDS, SHARES, SPLIT_NAMES, SPLITS, divide
from bgmsep import BgmsepError, InputError, media
from bgmsep.support import Sources, Span, atomic, run_each, usable_cores

FPS = 8
RATE = 44100
MUSIC_SHARE = 0.59
LEVELS_DB = (-5, 0, 5)  # of the event over the music
_CLASSES_PER_FIGURE = 3  # so that a drawn figure narrows the class down, and no more
_ROOM_TONE = 0.003  # of the event's level
_LONGEST_S = 120  # of each recording


@dataclass(frozen=True)
class Plan:
    number: int
    split: str
    label: str
    figure: int
    recording: Path
    source: str
    track: Path | None


def synthesise(
    events: Path,
    music: Path,
    folder: Path,
    *,
    clips: int,
    portrait: bool,
    seed: int,
    progress: Callable[[], object],
    **settings: Any,
) -> None:
    """Write videos/, music-free/, clips.csv and an avel.toml with these `settings`."""
    plans = _plan(events, music, clips, np.random.default_rng(seed))
    for text in (text for plan in plans for text in (plan.label, plan.source, plan.track.name if plan.track else "")):
        if text != text.encode(errors="replace").decode():
            raise InputError(f"the name {text!a} is not UTF-8 text; rename that file or folder")
    make, rows = partial(_make, folder, (256, 144) if portrait else (144, 256), seed), {}
    for plan, row in run_each(make, plans, jobs=usable_cores() if clips >= 40 else 1):
        if isinstance(row, BgmsepError):
            raise row
        rows[plan.number] = row
        progress()
    write_rows(folder / "clips.csv", [rows[number] for number in sorted(rows)])
    with atomic(folder / "avel.toml") as draft:
        draft.write_text(template(**{"music_free_audio": "music-free", "note": "synthetic clips", **settings}), "utf-8")


def _plan(events: Path, music: Path, count: int, rng: np.random.Generator) -> list[Plan]:
    recordings, tracks = _by_split(events, by_class=True), _by_split(music, by_class=False)
    classes = sorted(recordings["train"])
    if len(classes) < 2:
        raise InputError(f"{events} has under two classes; give a subfolder of sounds or videos for each")
    figures = max(len(classes) // _CLASSES_PER_FIGURE, 1)
    sizes = np.diff(np.rint(np.cumsum([0, *SHARES]) * count)).astype(int)
    plans: list[Plan] = []
    for split, size in zip(SPLITS, sizes, strict=True):
        present = [label for label in classes if recordings[split][label]]
        for what, found in ((events, present), (music, tracks[split][""])):
            if not found:
                raise InputError(
                    f"{what} has nothing for the {split} split; give at least three files for it to divide"
                )
        with_music = rng.permutation(size) < round(MUSIC_SHARE * size)
        for index in range(size):
            label = present[index % len(present)]
            pool, songs = recordings[split][label], tracks[split][""]
            recording, track = pool[index // len(present) % len(pool)], songs[rng.integers(len(songs))]
            source = recording.relative_to(events).with_name(_source_of(recording)).as_posix()
            figure, song = classes.index(label) % figures, track if with_music[index] else None
            plans.append(Plan(len(plans), split, label, figure, recording, source, song))
    return plans


def _source_of(path: Path) -> str:
    """Takes of one recording, named as in UCF101 (g01_c02) or ESC-50 (1234-B), count as one source."""
    return re.sub(r"(?<=g\d\d)[-_]c\d\d$|(?<=\d)-[A-Z]$", "", path.stem)


def _by_split(root: Path, *, by_class: bool) -> dict[str, dict[str, list[Path]]]:
    """Files by split and class. The folder's own splits hold; missing ones are cut from its training files."""
    files = list(media.find_media(root))
    parts = {path: path.relative_to(root).parts for path in files}
    has_splits = any(len(own) > 1 and SPLIT_NAMES.get(own[0].lower()) == "train" for own in parts.values())
    found: dict[str, dict[str, list[Path]]] = {split: defaultdict(list) for split in SPLITS}
    for path, own in parts.items():
        split = SPLIT_NAMES.get(own[0].lower()) if has_splits else "train"
        folders = own[has_splits:-1]
        if split and (folders or not by_class):
            found[split][folders[0] if by_class else ""].append(path)
    missing = [split for split in SPLITS[1:] if not found[split]]
    for label, paths in dict(found["train"]).items():
        split_of = divide(map(_source_of, paths), ["train", *missing])
        for split in ("train", *missing):
            found[split][label] = [path for path in paths if split_of[_source_of(path)] == split]
    return found


def _make(folder: Path, size: tuple[int, int], seed: int, plan: Plan) -> dict[str, Any]:
    rng, length = np.random.default_rng([seed, plan.number]), SECONDS * RATE
    event, seen, heard = _spans(rng)
    is_video = media.AudioStream.open(plan.recording).has_video
    take = _load(plan.recording, keep_pauses=is_video)
    start = int(rng.integers(len(take)))
    times_s = np.arange(length) / RATE
    gate = np.clip(np.minimum(times_s - heard[0], heard[1] - times_s) / 0.02, 0, 1)
    sound = np.resize(np.roll(take, -start), length) * gate
    level = float(sound[gate > 0].std()) or 1.0
    clean = sound + _ROOM_TONE * level * rng.standard_normal(length)
    mixture, level_db = clean, rng.choice(LEVELS_DB)
    if plan.track:
        track = _load(plan.track, keep_pauses=True)
        excerpt = np.resize(track[rng.integers(max(len(track) - length, 0) + 1) :], length)
        mixture = clean + excerpt * level / (excerpt.std() + 1e-9) * 10 ** (-level_db / 20)
    # The event gets a random level, the same with and without its music.
    gain = min(10 ** (rng.uniform(-32, -22) / 20) / level, 0.95 / max(np.abs(mixture).max(), np.abs(clean).max()))
    look = (
        _video_frames(plan.recording, (start / RATE + np.arange(SECONDS * FPS) / FPS) % (len(take) / RATE), size)
        if is_video
        else plan.figure
    )
    name, sources = f"{plan.number:05d}", [plan.recording, *filter(None, [plan.track])]
    _write_clip(folder / f"videos/{name}.mp4", _draw(rng, size, seen, look), size, gain * mixture, sources)
    with atomic(folder / f"music-free/{name}.flac", plan.recording) as draft:
        soundfile.write(draft, gain * clean, RATE, "PCM_16", format="FLAC")
    return {
        "sample_id": name,
        "onset": event[0],
        "offset": event[1],
        "label": plan.label,
        "haveBGM": int(bool(plan.track)),
        "split": plan.split,
        "video_id": plan.source,
        "track": plan.track.name if plan.track else "",
        "level_db": level_db if plan.track else "",
    }


def _spans(rng: np.random.Generator) -> Sequence[Span]:
    """When the event counts, is seen, and is heard. At each end one of the two, mostly the video, runs on."""
    length = rng.uniform(3, 8)
    onset = round(rng.uniform(0, SECONDS - length), 2)
    event = onset, round(onset + length, 2)
    seen, heard = list(event), list(event)
    for end, sign in enumerate((-1, 1)):
        (seen if rng.random() < 0.75 else heard)[end] += sign * rng.uniform(1, 6)
    return event, (seen[0], seen[1]), (heard[0], heard[1])


@lru_cache(maxsize=128)
def _load(path: Path, *, keep_pauses: bool) -> np.ndarray:
    """Mono. Long pauses are closed up, so that a second marked as heard has something in it."""
    sound = media.read_mono(path, RATE, end_s=_LONGEST_S)
    if not sound.any():
        raise InputError(f"{path} is silent; remove it")
    if keep_pauses:
        return sound
    block = RATE // 20
    blocks = np.pad(sound, (0, -len(sound) % block)).reshape(-1, block)
    loud = blocks.std(1) > 0.03 * blocks.std(1).max()
    return blocks[np.convolve(loud, np.ones(9))[4:-4] > 0].ravel()


def _video_frames(path: Path, times_s: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The video's frames at these times, filling `size`."""
    from avel.data.recipes import apply_recipe

    order, side = np.argsort(times_s), max(size)
    frames = media.read_frames(path, times_s[order], side)
    squares = apply_recipe(frames, "shorter-centre", side, np.random.default_rng(0))
    top, left = ((side - length) // 2 for length in size)
    return squares[np.argsort(order), :, top : top + size[0], left : left + size[1]].permute(0, 2, 3, 1).numpy()


def _draw(rng: np.random.Generator, size: tuple[int, int], seen: Span, look: int | np.ndarray) -> Iterator[np.ndarray]:
    """RGB frames of a plain scene in which something shows during `seen`.

    `look` is the frames (n, height, width, 3) of a real video, or the number of a drawn figure.
    """
    height, width = size
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    top, bottom = rng.uniform(40, 130) + rng.uniform(-25, 25, (2, 3))
    scene = (top + (bottom - top) * (rows / height)[..., None]).astype(np.uint8)
    radius, phases, speeds = min(size) * rng.uniform(0.22, 0.32), rng.uniform(0, 7, 2), rng.uniform(0.3, 1.2, 2)
    for number in range(SECONDS * FPS):
        time_s = number / FPS
        if not seen[0] <= time_s < seen[1]:
            yield scene
        elif isinstance(look, np.ndarray):
            yield look[number]
        else:
            y, x = np.array(size) / 2 + 0.15 * min(size) * np.sin(phases + speeds * time_s)
            angle = np.arctan2(rows - y, columns - x)
            inside = np.hypot(rows - y, columns - x) < radius * (1 + 0.25 * np.cos((3 + look % 5) * angle))
            colour = (255 * np.array(colorsys.hsv_to_rgb(look * 0.382 % 1, 0.85, 1))).astype(np.uint8)
            yield np.where(inside[..., None], colour, scene)


def _write_clip(
    path: Path, frames: Iterable[np.ndarray], size: tuple[int, int], sound: np.ndarray, like: Sources = ()
) -> None:
    with (
        atomic(path, like) as draft,
        av.open(f"file:{draft}", "w", format="mp4", container_options={"fflags": "+bitexact"}) as file,
    ):
        video = file.add_stream("libx264", FPS, {"preset": "veryfast", "threads": "1"}, height=size[0], width=size[1])
        audio = file.add_stream("aac", RATE, {"aac_coder": "fast"}, layout="mono", bit_rate=128_000)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            file.mux(video.encode(frame))
        samples = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], "fltp", "mono")
        samples.sample_rate, samples.pts = RATE, 0
        file.mux([*video.encode(None), *audio.encode(samples), *audio.encode(None)])
