"""Build a dataset of MP4 clips from class folders and a music folder."""

import colorsys
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile

from avel.config import template
from avel.data.csv_files import write_rows
from avel.data.dataset import SECONDS, stable_hash
from avel.data.synthesis_plan import LEVELS_DB, Material, Music, Plan, plan_clips
from bgmsep import BgmsepError, MediaError, media
from bgmsep.support import Sources, Span, atomic, run_each, usable_cores

FPS = 8
RATE = 44100
_ROOM_TONE = 0.003  # of the event's level
_LONGEST_S = 120  # of each recording
_SILENT = 1e-4  # a peak; a codec's silence is not always zero
_NEAR_HOOK_S = 4  # a trend's clips start within this of each other


def synthesise(
    events: Path,
    music: Path,
    folder: Path,
    *,
    clips: int,
    portrait: bool,
    seed: int,
    progress: Callable[[], object],
    instruments: Path | None = None,
    songs: Path | None = None,
    levels_db: tuple[int, int] = LEVELS_DB,
    **settings: Any,
) -> list[Path]:
    """Write videos/, music-free/, clips.csv and an avel.toml with these `settings`. Returns the skipped files."""
    skipped = []

    @cache
    def usable(path: Path) -> bool:
        if not (has_sound := _has_sound(path)):
            skipped.append(path)
        return has_sound

    material = Material(events, music, instruments, songs, levels_db)
    plans = plan_clips(material, clips, usable, np.random.default_rng(seed))
    make, rows = partial(_make, folder, (256, 144) if portrait else (144, 256), seed), {}
    for (number, _), row in run_each(make, list(enumerate(plans)), jobs=usable_cores() if clips >= 40 else 1):
        if isinstance(row, BgmsepError):
            raise row
        rows[number] = row
        progress()
    write_rows(folder / "clips.csv", [rows[number] for number in sorted(rows)])
    musical = sorted({plan.label for plan in plans if plan.is_musical})
    own = {"music_free_audio": "music-free", "note": "synthetic clips", "musical_classes": musical}
    with atomic(folder / "avel.toml") as draft:
        draft.write_text(template(**own | settings), "utf-8")
    return skipped


def _has_sound(path: Path) -> bool:
    try:
        return np.abs(media.read_mono(path, RATE, end_s=_LONGEST_S)).max(initial=0) > _SILENT
    except MediaError as error:
        if "has no sound;" in str(error):  # no audio track; a damaged file is still an error
            return False
        raise


def _make(folder: Path, size: tuple[int, int], seed: int, item: tuple[int, Plan]) -> dict[str, Any]:
    number, plan = item
    rng, length = np.random.default_rng([seed, number]), SECONDS * RATE
    seen, heard = _seen_and_heard(plan.event, rng)
    is_video = media.AudioStream.open(plan.recording).has_video
    take = _load(plan.recording, keep_pauses=is_video)
    start = int(rng.integers(len(take)))
    times_s = np.arange(length) / RATE
    gate = np.clip(np.minimum(times_s - heard[0], heard[1] - times_s) / 0.02, 0, 1)
    sound = np.resize(np.roll(take, -start), length) * gate
    level = float(sound[gate > 0].std()) or 1.0
    clean = sound + _ROOM_TONE * level * rng.standard_normal(length)
    mixture = clean
    if music := plan.music:
        mixture = clean + _excerpt(music, rng) * level * 10 ** (-music.level_db / 20)
    # The event gets a random level, the same with and without its music.
    gain = min(10 ** (rng.uniform(-32, -22) / 20) / level, 0.95 / max(np.abs(mixture).max(), np.abs(clean).max()))
    look = (
        _video_frames(plan.recording, (start / RATE + np.arange(SECONDS * FPS) / FPS) % (len(take) / RATE), size)
        if is_video
        else plan.figure
    )
    name, sources = f"{number:05d}", [plan.recording, *([music.track] if music else [])]
    _write_clip(folder / f"videos/{name}.mp4", _draw(rng, size, seen, look), size, gain * mixture, sources)
    with atomic(folder / f"music-free/{name}.flac", plan.recording) as draft:
        soundfile.write(draft, gain * clean, RATE, "PCM_16", format="FLAC")
    return {
        "sample_id": name,
        "onset": plan.event[0],
        "offset": plan.event[1],
        "label": plan.label,
        "haveBGM": int(bool(music)),
        "split": plan.split,
        "video_id": plan.source,
        "track": music.track.name if music else "",
        "level_db": music.level_db if music else "",
        "sung": int(music.is_sung) if music else "",
        "trend": int(music.is_trend) if music else "",
    }


def _excerpt(music: Music, rng: np.random.Generator) -> np.ndarray:
    """A clip's length of the track, at unit level: from near its hook if it is a trend, or else from anywhere."""
    track, length = _load(music.track, keep_pauses=True), SECONDS * RATE
    room = max(len(track) - length, 0)
    spread = min(_NEAR_HOOK_S * RATE, room) if music.is_trend else room
    hook = int.from_bytes(stable_hash(music.track.name)) % (room - spread + 1)
    excerpt = np.resize(track[hook + rng.integers(spread + 1) :], length)
    return excerpt / (excerpt.std() + 1e-9)


def _seen_and_heard(event: Span, rng: np.random.Generator) -> tuple[Span, Span]:
    """At each end of the event one of the two, mostly the video, runs on."""
    seen, heard = list(event), list(event)
    for end, sign in enumerate((-1, 1)):
        (seen if rng.random() < 0.75 else heard)[end] += sign * rng.uniform(1, 6)
    return (seen[0], seen[1]), (heard[0], heard[1])


@lru_cache(maxsize=128)
def _load(path: Path, *, keep_pauses: bool) -> np.ndarray:
    """Mono. Long pauses are closed up, so that a second marked as heard has something in it."""
    sound = media.read_mono(path, RATE, end_s=_LONGEST_S)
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
