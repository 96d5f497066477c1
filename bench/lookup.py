"""Time the fingerprint lookup among many synthetic three-minute tracks.

    python -m bench.lookup [--tracks 1000]

The tracks are 8 kHz mono and share one instrument, four chords and eight keys, so their prints
collide more than those of real music do.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

import bgmsep
from bgmsep import scene
from bgmsep.bank.fingerprint import sketch
from bgmsep.batch.workers import run_each
from bgmsep.parallel import usable_cores

RATE, SECONDS, QUERIES = 8000, 180, 60


def write_track(folder, seed):
    soundfile.write(folder / f"{seed}.wav", scene.music(SECONDS, seed, RATE), RATE)


def main(count, folder):
    dict(run_each(partial(write_track, folder), range(count), jobs=usable_cores()))
    began = time.perf_counter()
    with bgmsep.Bank.creating(folder / "all.bank") as bank:
        bank.add(music=folder)
    print(f"built in {time.perf_counter() - began:.0f} s, {(folder / 'all.bank').stat().st_size / 1e6:.0f} MB")

    rng, bank, seconds, found = np.random.default_rng(0), bgmsep.Bank.load(folder / "all.bank"), [], 0
    for query in range(QUERIES):
        name, speed = f"{rng.integers(count)}.wav", rng.uniform(0.8, 1.3) if query % 2 else 1
        music = soundfile.read(folder / name, 14 * RATE, rng.integers((SECONDS - 14) * RATE), dtype="float32")[0]
        clip = soxr.resample(music, RATE * speed, scene.RATE)[: 10 * scene.RATE] + scene.event(seed=query)
        began = time.perf_counter()
        candidates = bank.music.find(sketch(clip, scene.RATE))
        seconds.append(time.perf_counter() - began)
        found += bool(candidates) and candidates[0].track.name == name
    first, *later = 1000 * np.array(seconds)
    print(f"median {np.median(later):.0f} ms, slowest {max(later):.0f} ms; with loading the index {first:.0f} ms")
    print(f"the right track came first for {found} of {QUERIES} clips, half of them at another speed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tracks", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().tracks, Path(scratch))
