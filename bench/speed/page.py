"""`bgmsep ui`. Its sound is synthetic, so this group needs no corpus."""

import os
import shutil
import time

import av
import numpy as np
from playwright.sync_api import sync_playwright

from bench.speed.inputs import write_video
from bench.speed.timing import Timing, row
from bgmsep.synthetic import scene
from tests.pages import serving

RATE, RUNS = 48_000, 3
# The clock moves only while the speakers are being given sound.
PLAY = """async () => {
    const clock = document.getElementById("clock"), pause = () => new Promise((resolve) => setTimeout(resolve, 10));
    while (!clock.textContent) await pause();
    const still = clock.textContent;
    document.getElementById("play").click();
    while (clock.textContent === still) await pause();
}"""


def rows(folder):
    os.environ["TMPDIR"] = str(folder)  # a killed server leaves its scratch folder
    sound = scene.event(rate=RATE) + scene.music(rate=RATE)
    short = write_video(folder / "short.mp4", [np.stack([sound, 0.8 * sound])], RATE)
    videos = {"MP4, 10 s": short} | {f"{kind.upper()}, 1 h": repeated(short, kind) for kind in ("mp4", "mkv", "ts")}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, video in videos.items():
            wall, cpu = np.median([first_sound(browser, video) for _ in range(RUNS)], axis=0)
            yield row("`ui`, from the command to the first cleaned sound", f"{name}, 48 kHz, stereo", Timing(wall))
            yield row("CPU time for that, of the server and the browser", f"{name}, 48 kHz, stereo", Timing(cpu))
    del os.environ["TMPDIR"]


def first_sound(browser, video):
    """With the browser already running, and Play pressed as soon as it is there."""
    session = browser.new_browser_cdp_session()

    def browser_s():
        return {
            process["id"]: process["cpuTime"] for process in session.send("SystemInfo.getProcessInfo")["processInfo"]
        }

    with browser.new_page() as page:
        page.wait_for_timeout(3000)  # for the browser to settle
        used, before, began = browser_s(), os.times(), time.perf_counter()
        with serving("bgmsep", "ui", video, "--no-browser") as address:
            page.goto(address, wait_until="domcontentloaded")
            page.evaluate(PLAY)
            wall = time.perf_counter() - began
        cpu, after = sum(seconds - used.get(key, 0) for key, seconds in browser_s().items()), os.times()
    return wall, cpu + after.children_user + after.children_system - before.children_user - before.children_system


def repeated(short, extension):
    """An hour of its packets."""
    with av.open(short) as source, av.open(path := short.with_name(f"hour.{extension}"), "w") as output:
        copies = [output.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size and packet.dts >= 0]
        for number in range(360):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), round(10 * number / packet.time_base)
                copy.stream, copy.time_base = copies[packet.stream_index], packet.time_base
                copy.pts, copy.dts, copy.is_keyframe = packet.pts + shift, packet.dts + shift, packet.is_keyframe
                output.mux(copy)
    return path
