"""How `--learn-tracks` scales, on synthetic clips whose tracks recur as unevenly as trends do (Zipf's law).

    python -m bench.shared_tracks [CLIPS ...] [--tracks N] [--prior NAME]

Prints the share of the clips with a partner that were grouped, the groups that mix tracks, the CPU time beside a blind
job's, and the job's peak memory. `1000 --tracks 1` puts 1,000 clips on one track. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import bgmsep
from bgmsep.support.findings import Findings, shared_tracks
from bgmsep.synthetic import scene

CLIP_S, SONG_S = 10, 15  # so that any two clips of a song share 5 s


def make_clips(folder: Path, count: int, songs: int) -> np.ndarray:
    """Write them, and give each one's track. Of many tracks, the commonest is in about a fifth."""
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, 1 + songs) ** 1.1
    tracks = rng.choice(len(weights), count, p=weights / weights.sum())
    folder.mkdir()
    for track in np.unique(tracks):
        song = scene.music(SONG_S, int(track))
        for clip in np.flatnonzero(tracks == track):
            music = song[rng.integers((SONG_S - CLIP_S) * scene.RATE) :][: CLIP_S * scene.RATE]
            event = np.roll(scene.event(CLIP_S, int(clip)), rng.integers(len(music)))
            soundfile.write(folder / f"{clip}.flac", (event + rng.uniform(0.56, 1.78) * music) / 2, scene.RATE)
    return tracks


def clean(root: Path, output: str, *options: str) -> tuple[float, float]:
    """The job's CPU seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "bgmsep", "clean", "clips", "-o", output, "-j1", *options]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL) as job:
        _, status, used = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"error: {' '.join(command)} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def row(root: Path, count: int, songs: int, *options: str) -> str:
    tracks = make_clips(root / "clips", count, songs)
    blind_s, _ = clean(root, "blind", *options)
    learning_s, peak_mb = clean(root, "out", "--learn-tracks", *options)
    manifest, found = bgmsep.Manifest(root / "out"), {}
    for clip in range(count):
        if entry := manifest.entry(root / f"out/{clip}.flac"):
            found[str(clip)] = Findings.from_json(entry["findings"])
    groups = [list(map(int, clips)) for clips in shared_tracks(found.items()).values()]
    has_partner = np.bincount(tracks)[tracks] > 1
    grouped = np.isin(np.arange(count), [clip for clips in groups for clip in clips])[has_partner].mean()
    mixed = sum(len(set(tracks[clips])) > 1 for clips in groups)
    sizes = f"{count} | {np.bincount(tracks).max()} | {grouped:.1%} | {mixed}"
    return f"| {sizes} | {learning_s:.0f} s | {learning_s / blind_s:.1f}x | {peak_mb:.0f} MB |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", nargs="*", type=int, default=[500, 5000], metavar="CLIPS")
    parser.add_argument("--tracks", type=int, metavar="N", help="default: a tenth of the clips")
    parser.add_argument("--prior", metavar="NAME", help="default: the default model")
    args = parser.parse_args()
    options = ("--prior", args.prior) if args.prior else ()
    print("| Clips | Largest group | Grouped | False groups | CPU time | Of blind | Peak memory |\n" + "|---" * 7 + "|")
    for clips in args.counts:
        with tempfile.TemporaryDirectory() as scratch:
            print(row(Path(scratch), clips, args.tracks or max(clips // 10, 8), *options), flush=True)
