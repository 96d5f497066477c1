"""Time `avel annotate` and `avel export`, and score the page's suggestions. Needs Chromium.

python -m bench.annotate [opening] [export] [suggestions]
"""

import os
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import sync_playwright

from avel.annotate.footage import Footage
from avel.annotate.hearing import listen
from bench.commands import measure, write_video
from bench.corpus import RATE, corpus
from bgmsep import scene
from tests.annotate.helpers import open_project, serving

VIDEOS = 25_000
USABLE = """() => document.getElementById("status").dataset.is == "suggested"
    && document.getElementById("picture").readyState >= 2"""


def sound(pieces):
    return [np.tile(scene.event(seed=seed) + scene.music(seed=seed), (2, 1)) for seed in range(pieces)]


def link_videos(source, folder, count):
    for number in range(count):
        (subfolder := folder / f"class {number % 86}").mkdir(parents=True, exist_ok=True)
        os.link(source, subfolder / f"{number}{source.suffix}")


def label_videos(folder, count, event):
    project = open_project(folder)
    fingerprint = project.folder.fingerprint(project.folder.names[0])
    rows = [(name, fingerprint, name.split("/")[0], *event) for name in project.folder.names[:count]]
    with closing(sqlite3.connect(project.store.path)) as database, database:
        database.executemany("INSERT INTO entries VALUES (?, ?, 'script', 'event', ?, ?, ?, 1, 0, NULL, NULL)", rows)


def opening(root):
    """From the command's start, with the browser already running, to a picture, a waveform and a suggestion."""
    write_video(root / "source.mp4", sound(2), RATE)
    link_videos(root / "source.mp4", root / "videos", VIDEOS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def report(title, runs):
            times = []
            for _ in range(runs):
                with browser.new_page() as page:
                    page.wait_for_timeout(1000)  # for the browser to settle
                    began = time.perf_counter()
                    with serving("annotate", root / "videos") as address:
                        listening = time.perf_counter() - began
                        page.goto(address, wait_until="commit")
                        page.wait_for_selector("#name:not(:empty)")
                        page.wait_for_function(USABLE)
                        times.append((listening, time.perf_counter() - began))
            print("{}: address after {:.2f} s, first video usable after {:.2f} s".format(title, *np.median(times, 0)))

        report(f"{VIDEOS} videos of 20 s, first opening", 1)
        report("later openings, median of 5", 5)
        label_videos(root / "videos", VIDEOS - 100, (2, 9))
        report(f"with {VIDEOS - 100} entries, median of 5", 5)


def export(root):
    """A 720x1280 video of 30 s at 30 frames a second, with two clips' worth of event."""
    write_video(root / "sound.mp4", sound(3), RATE)
    scenery = np.random.default_rng(0).integers(0, 256, (80, 45, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    for suffix, count in ((".mp4", 200), (".mkv", 8)):
        with av.open(root / "sound.mp4") as source, av.open(root / f"source{suffix}", "w") as container:
            video = container.add_stream("libx264", 30, {"preset": "veryfast", "g": "60"}, width=720, height=1280)
            audio = container.add_stream_from_template(source.streams.audio[0])
            for number in range(900):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.roll(scenery, 3 * number, 0))))
            container.mux(video.encode(None))
            for packet in source.demux(audio=0):
                packet.stream = audio
                container.mux([packet] * bool(packet.size))
        videos, output = root / f"videos{suffix}", root / f"dataset{suffix}"
        link_videos(root / f"source{suffix}", videos, count)
        label_videos(videos, count, (7, 22))
        seconds, peak = measure(sys.executable, "-m", "avel", "export", videos, "-o", output)
        clips = len(os.listdir(output / "videos"))
        how = "copied" if suffix == ".mp4" else "coded anew"
        print(
            f"export, 720x1280 {suffix} ({how}): {clips} clips, {clips / seconds:.1f} a second, {peak:.0f} MB a process"
        )


def suggestions(root, count=200):
    """On the corpus's test mixtures, where an event fills half of each clip and music all of it."""
    near = music = 0
    for clip in corpus("test").clips("gap", count):
        write_video(root / "clip.mp4", [np.tile(clip.mixture, (2, 1))], RATE)
        found = listen(Footage.open(root / "clip.mp4"), root / "sound.wav")
        near += max(abs(found.onset_s - clip.span.start / RATE), abs(found.offset_s - clip.span.stop / RATE)) < 0.5
        music += found.has_music
    print(f"of {count}, {near / count:.0%} have both boundaries within 0.5 s, and {music / count:.0%} flag the music")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("opening", "export", "suggestions"):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TMPDIR"] = scratch  # for the killed servers' files
            {"opening": opening, "export": export, "suggestions": suggestions}[name](Path(scratch))
