"""`avel annotate` and `avel export`."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import av
import numpy as np
from playwright.sync_api import sync_playwright

from bench.speed.inputs import blocks, write_video
from bench.speed.timing import AVEL, Timing, command, row
from tests.annotate.helpers import open_project
from tests.pages import serving

VIDEOS = 25_000
USABLE = """() => document.getElementById("status").dataset.is == "suggested"
    && document.getElementById("video").readyState >= 2"""


def rows(folder):
    yield from opening(folder)
    yield from export(folder)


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
    write_video(root / "source.mp4", blocks(20, channels=2))
    link_videos(root / "source.mp4", root / "videos", VIDEOS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def report(state, runs):
            times = []
            for _ in range(runs):
                with browser.new_page() as page:
                    page.wait_for_timeout(1000)  # for the browser to settle
                    began = time.perf_counter()
                    with serving("avel", "annotate", root / "videos") as address:
                        page.goto(address, wait_until="commit")
                        page.wait_for_selector("#name:not(:empty)")
                        page.wait_for_function(USABLE)
                        times.append(time.perf_counter() - began)
            return row(
                "`avel annotate`, until a video is usable", f"{VIDEOS:,} videos, {state}", Timing(np.median(times))
            )

        yield report("first opening", 1)
        label_videos(root / "videos", VIDEOS - 100, (2, 9))
        yield report("nearly all labelled", 5)


def export(root):
    """A 720x1280 video of 30 s at 30 frames a second, with two clips' worth of event."""
    write_video(root / "sound.mp4", blocks(30, channels=2))
    scenery = np.random.default_rng(0).integers(0, 256, (80, 45, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    for suffix, count in ((".mp4", 100), (".mkv", 4)):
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
        ours, how = command(AVEL, "export", videos, "-o", output), "copied" if suffix == ".mp4" else "re-encoded"
        yield row(f"`avel export`, video stream {how}", f"{len(os.listdir(output / 'videos'))} clips, 720 × 1280", ours)
