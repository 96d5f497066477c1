"""Building a bank, and finding a clip in it.

The tracks are synthetic, and share one instrument, four chords and eight keys, so their prints collide more than
those of real music do. They are 8 kHz mono, to fit on a disk.
"""

from functools import partial

import numpy as np
import soundfile
import soxr
from scipy.signal import oaconvolve

import bgmsep
from bench.speed.inputs import corpus
from bench.speed.timing import BGMSEP, command, median, once, row
from bgmsep import media
from bgmsep.bank import fingerprint
from bgmsep.support.processes import run_each
from bgmsep.support.threads import usable_cores
from bgmsep.synthetic import scene

RATE, SECONDS, QUERIES = 8000, 180, 60


def rows(folder):
    def convert(source):
        for path in media.find_media(source):
            soundfile.write(folder / "copy.flac", *soundfile.read(path, dtype="float32"))

    for kind, source in (("music", corpus().folder / "music"), ("events", corpus().folder / "events/test")):
        ours = command(BGMSEP, "bank", "build", f"--{kind}", source, "-o", folder / f"{kind}.bank")
        given = f"{len(list(media.find_media(source)))} Ogg files"
        yield row(f"`bank build --{kind}`", given, ours, {"*Converting them to FLAC*": once(convert, source)})
    (tracks := folder / "tracks").mkdir()
    for count in (10, 1000):
        dict(run_each(partial(write_track, tracks), range(count), jobs=usable_cores()))
        ours, given = (
            command(BGMSEP, "bank", "build", "--music", tracks, "-o", folder / f"{count}.bank"),
            f"{count:,} tracks of 3 min",
        )
        yield row("`bank build --music`", given, ours, {"*Converting them to FLAC*": once(convert, tracks)})
        yield lookup(bgmsep.Bank.load(folder / f"{count}.bank"), tracks, given)


def write_track(folder, seed):
    soundfile.write(folder / f"{seed}.wav", scene.music(SECONDS, seed, RATE), RATE)


def lookup(bank, tracks, given):
    rng, queries = np.random.default_rng(0), {}
    for number in range(QUERIES):
        name, speed = f"{rng.integers(len(bank.tracks))}.wav", rng.uniform(0.8, 1.3) if number % 2 else 1
        music = soundfile.read(tracks / name, 14 * RATE, rng.integers((SECONDS - 14) * RATE), dtype="float32")[0]
        queries[number, name] = soxr.resample(music, RATE * speed, scene.RATE)[: 10 * scene.RATE] + scene.event(
            seed=number
        )

    def find(clip):
        prints = fingerprint.fingerprint(fingerprint.to_mono_8k(clip[None, None], scene.RATE), fingerprint.CLIP)
        return [lead.track.name for lead in bank.music.find(prints, np.float32([5 / fingerprint.FRAME_S]))[0]]

    def correlate(clip):
        backwards = soxr.resample(clip, scene.RATE, RATE)[::-1]
        return max(
            tracks.iterdir(), key=lambda path: oaconvolve(soundfile.read(path, dtype="float32")[0], backwards).max()
        )

    right = sum(find(clip)[:1] == [name] for (_, name), clip in queries.items())
    clips = [(clip,) for clip in queries.values()]
    theirs = {"SciPy's correlation, at one speed": once(correlate, *clips[0])}
    return row(f"Lookup (right for {right} of {QUERIES})", f"10 s among {given}", median(find, clips), theirs)
