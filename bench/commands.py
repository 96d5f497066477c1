"""Time whole commands and their peak memory, on real mixtures. Needs Linux and GNU time.

python -m bench.commands [clip] [hour] [folder]
"""

import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from bench.corpus import RATE, corpus

BGMSEP = [str(Path(sys.executable).with_name("bgmsep")), "clean"]
PEER = [sys.executable, str(Path(__file__).with_name("peer_scripts.py"))]


def measure(*command, **environment):
    """Seconds, and the largest process's peak in MB."""
    began = time.perf_counter()
    timed = ["time", "-f", "%M", *map(str, command)]
    result = subprocess.run(timed, capture_output=True, text=True, check=True, env=os.environ | environment)
    return time.perf_counter() - began, int(result.stderr.split()[-1]) / 1000


def mixtures(count):
    return [clip.mixture for clip in corpus("test").clips("stereo", count)]


def write_video(path, pieces, rate):
    """Ten seconds of AAC sound and of portrait H.264 picture for each piece."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=180, height=320)
        audio = container.add_stream("aac", rate, {"aac_coder": "fast"}, layout="stereo", bit_rate=128_000)
        for number, piece in enumerate(pieces):
            for count in range(250 * number, 250 * (number + 1)):
                picture = av.VideoFrame.from_ndarray(np.full((480, 180), count % 255, np.uint8), "yuv420p")
                picture.pts = count
                container.mux(video.encode(picture))
            sound = av.AudioFrame.from_ndarray(np.ascontiguousarray(piece), "fltp", "stereo")
            sound.sample_rate, sound.pts = rate, number * 10 * rate
            container.mux(audio.encode(sound))
        container.mux(video.encode(None) + audio.encode(None))


def clip(folder):
    soundfile.write(folder / "in.wav", mixtures(1)[0].T, RATE)
    commands = {
        "bgmsep": [*BGMSEP, folder / "in.wav", "--method", "self-nmf", "--overwrite"],
        "noisereduce": [*PEER, folder / "in.wav", folder / "peer.wav"],
    }
    for name, command in commands.items():
        seconds, peaks = zip(*(measure(*command) for _ in range(7)), strict=True)
        print(f"{name}: first {seconds[0]:.2f} s, median {np.median(seconds):.2f} s, {max(peaks):.0f} MB")


def hour(folder):
    pieces = [soxr.resample(mixture.T, RATE, 48000).T for mixture in mixtures(36)]
    for minutes in (6, 60):
        with soundfile.SoundFile(folder / "long.wav", "w", 48000, 2) as file:
            for piece in pieces * (minutes // 6):
                file.write(piece.T)
        write_video(folder / "long.mp4", pieces * (minutes // 6), 48000)
        for name in ("long.wav", "long.mp4"):
            seconds, peak = measure(*BGMSEP, folder / name, "--overwrite")
            print(f"{minutes} min, {name}: {seconds:.1f} s, {minutes * 60 / seconds:.0f}x real time, {peak:.0f} MB")


def folder(root, count=500):
    (root / "clips").mkdir()
    for number, mixture in enumerate(mixtures(100)):
        write_video(root / f"clips/{number}.mp4", [mixture], RATE)
    for number in range(100, count):
        shutil.copy(root / f"clips/{number % 100}.mp4", root / f"clips/{number}.mp4")
    command = [*BGMSEP, root / "clips", "--format", "wav", "--jobs", "2", "-o"]
    ours, peak = measure(*command, root / "whole")
    theirs, _ = measure(*PEER, root / "clips", root / "peer", OMP_NUM_THREADS="1")
    print(f"{count} MP4 clips to WAV: bgmsep {count / ours:.1f} a second ({peak:.0f} MB a process),", end=" ")
    print(f"PyAV + noisereduce {count / theirs:.1f} a second; {theirs / ours:.1f}x")

    with subprocess.Popen([*command, root / "resumed"], stdout=subprocess.DEVNULL) as job:
        time.sleep(ours / 2)
        job.kill()
    done = len(list(root.glob("resumed/*.wav")))
    measure(*command, root / "resumed")
    names = sorted({*os.listdir(root / "whole"), *os.listdir(root / "resumed")})
    _, differing, missing = filecmp.cmpfiles(root / "whole", root / "resumed", names, shallow=False)
    print(f"killed after {done} and rerun: {len(differing + missing)} of {len(names)} files differ,", end=" ")
    print(f"and a further rerun takes {measure(*command, root / 'resumed')[0]:.1f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("clip", "hour", "folder"):
        with tempfile.TemporaryDirectory() as scratch:
            {"clip": clip, "hour": hour, "folder": folder}[name](Path(scratch))
