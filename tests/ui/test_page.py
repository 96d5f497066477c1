"""The page in a real Chromium, in a 1366 × 650 window."""

import os
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import soxr
from playwright.sync_api import expect

import bgmsep
from bgmsep import web
from bgmsep.ui.export import Export
from bgmsep.ui.server import create_app
from bgmsep.ui.workspace import Workspace
from tests.helpers import RATE, decode, make_media
from tests.manual import commands
from tests.pages import BRIGHTNESS, drag, serving, until
from tests.ui.helpers import assert_the_command_writes_the_same

WITH_A_FILE, WITH_NONE = commands("docs/ui.md")
# What the page schedules is rendered on demand, so that a busy machine cannot disturb it.
RECORD = """() => {
    window.AudioContext = function () {
        window.recording = Object.assign(new OfflineAudioContext(2, 3 * 48000, 48000), { resume() {} });
        return recording;
    };
    const start = AudioBufferSourceNode.prototype.start;
    window.started = 0;
    AudioBufferSourceNode.prototype.start = function (...times) { started++; start.apply(this, times); };
}"""
DROP = """([name, bytes, zone]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    for (const [type, target] of [["dragover", "body"], ["drop", zone]]) {
        document.querySelector(target).dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true }));
    }
}"""


@contextmanager
def serving_here(scratch, file=None):
    """As `serving`, but in this process, which spares a start and lets a test step in."""
    with closing(Workspace(scratch)) as workspace:
        server = web.bind(0, create_app(workspace, file and workspace.files.open(Path(file))))
        threading.Thread(target=server.serve_forever).start()
        try:
            yield web.address_of(server)
        finally:
            server.shutdown()


@pytest.fixture
def page(tabs, folder, tmp_path):
    with serving_here(tmp_path, "talk.mp4") as address, closing(tabs(address)) as page:
        surveyed(page)
        yield page


def surveyed(page):
    expect(page.locator("#survey")).to_have_attribute("aria-busy", "false")


def command(page):
    expect(page.locator("#command")).to_have_attribute("aria-busy", "false")
    return page.locator("#command").text_content()


def flags(page):
    return command(page).removeprefix("bgmsep clean talk.mp4 -o talk.clean.mp4").strip()


def set_times(page, row, start, end):
    for name, text in (("start", start), ("end", end)):
        page.locator(f"#spans [name={name}]").nth(row).fill(text)
        page.keyboard.press("Enter")


def in_view(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)
    expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def assert_the_export_equals_the_command(page, source):
    shown = command(page)
    page.dblclick("#export")
    in_view(page, "#exporting", "Saved")
    return assert_the_command_writes_the_same(shown, source)


def test_from_opening_a_video_to_an_export_that_equals_the_command(tabs, folder):
    with serving(*WITH_A_FILE, "--no-browser") as address:
        page = tabs(address)
        surveyed(page)
        until(page, lambda: page.evaluate("document.getElementById('video').videoWidth") == 64)
        drag(page, 0.25, 0.9)
        page.locator("#spans [type=range]").fill("60")
        for tool, start, end in (("k", 0.5, 0.6), ("e", 0.001, 0.1)):
            page.locator("#name").click()
            page.keyboard.press(tool)
            drag(page, start, end)
        set_times(page, 0, "4", "0:14,5")
        marked = command(page)
        assert [word for word in marked.split() if word.startswith("--")] == ["--only", "--keep", "--example"]
        assert " --only 0:04-0:14.5@0.6 " in marked
        page.reload()
        assert (command(page), page.locator(".span").count()) == (marked, 3)
        for control in ("#export", "#play", "#timeline", "#command", "#add-song", "#spans button >> nth=2"):
            expect(page.locator(control)).to_be_in_viewport(ratio=0.99)
        before, after = decode("talk.mp4")[0], decode(assert_the_export_equals_the_command(page, "talk.mp4"))[0]
    kept, cleaned = (slice(round(start_s * RATE), round((start_s + 0.5) * RATE)) for start_s in (2.2, 9.8))
    assert after[:, kept].std() == pytest.approx(before[:, kept].std(), rel=0.03)
    assert after[:, cleaned].std() < 0.7 * before[:, cleaned].std()


def test_dropped_files_with_awkward_names_and_formats(tabs, folder, mixture):
    name = "-<img src=x> it's $(x).mp4"
    (folder / "talk.mp4").rename(name)
    with serving(*WITH_NONE, "--no-browser") as address:
        page = tabs(address)
        expect(page.locator("#welcome")).to_be_visible()
        page.evaluate(DROP, ["notes.mp4", list(b"no video"), "#drop-file"])
        in_view(page, "#message", "cannot read notes.mp4")
        expect(page.locator("#welcome")).to_be_visible()

        page.set_input_files("#file-picker", name)
        surveyed(page)
        song = make_media(folder / "the song.m4a", bgmsep.media.read("song.wav")[0])
        page.evaluate(DROP, [song.name, list(song.read_bytes()), "#drop-song"])
        expect(page.locator("#songs small")).to_have_text("heard")
        assert (page.inner_text("#name"), page.locator("img").count()) == (name, 0)
        assert command(page).endswith("--reference 'the song.m4a'")
        assert_the_export_equals_the_command(page, name)

        page.set_input_files("#file-picker", make_media(folder / "a.avi", mixture, video_s=10, flash_s=7))
        expect(page.locator("#command")).to_have_text("bgmsep clean a.avi -o a.clean.avi")
        for key in ["ArrowRight"] * 7 + ["."]:  # this AVI starts one frame late
            page.keyboard.press(key)
        until(page, lambda: page.evaluate(BRIGHTNESS) > 200)
        page.go_back()
        expect(page.locator("#songs")).to_contain_text("the song.m4a")


@pytest.mark.parametrize("view", ["before", "after", "removed"])
def test_it_plays_what_it_would_export_across_two_pieces(page, view):
    drag(page, 0.2, 0.8)
    set_times(page, 0, "8.5", "10.5")
    page.locator("#spans [type=range]").fill("80")
    page.evaluate(RECORD)
    page.click(f"[data-view={view}]")
    for key in ["ArrowRight"] * 8:
        page.keyboard.press(key)
    page.dblclick("#play")
    until(page, lambda: page.evaluate("started") == 4)
    played = np.array(
        page.evaluate("async () => (await recording.startRendering()).getChannelData(1).join()").split(","), float
    )
    audio, _ = bgmsep.media.read("talk.mp4")
    result = bgmsep.separate(audio, RATE, only=[(8.5, 10.5, 0.8)])
    wanted = {"before": audio, "after": result.foreground, "removed": result.music}[view]
    wanted = soxr.resample(wanted[1, 8 * RATE :], RATE, 48_000)
    assert bgmsep.sdr(played[2400:][4800:], wanted[4800 : len(played) - 2400]) > 20  # it starts after 0.05 s


def test_one_gesture_makes_one_change_that_can_be_undone(page):
    drag(page, 0.5, 0.503)  # a click that slips
    assert (flags(page), page.inner_text("#clock")[:6]) in (("", "0:08.0"), ("", "0:07.9"))
    drag(page, 0.3, 0.6, release=False)
    page.keyboard.press("Escape")
    page.mouse.up()
    assert flags(page) == ""
    page.dblclick(".music >> nth=-1")
    expect(page.locator(".span")).to_have_count(1)
    set_times(page, 0, "4", "8")
    drag(page, 0.25, 0.002)  # its start, to near the file's
    assert flags(page) == "--only 0:00-0:08"
    page.keyboard.press("End")
    page.keyboard.type("ki,,o")
    assert page.locator(".span.keep").count() == 1
    marked = flags(page)

    page.dblclick("#spans button >> nth=0")  # the second span's button comes under the pointer
    assert page.locator(".span").count() == 1
    page.reload()
    expect(page.locator("#undo")).to_be_enabled()
    page.keyboard.press("Control+z")
    assert flags(page) == marked
    set_times(page, 0, "1:30", "soon")
    in_view(page, "#message", "is not a time")
    assert flags(page) == marked

    other = page.context.new_page()
    other.goto(page.url)
    other.click("#spans button >> nth=1")
    expect(page.locator(".span")).to_have_count(1)


def test_the_view_holds_during_a_drag_and_then_follows_the_playhead(page):
    page.keyboard.type("++")
    drag(page, 0.2, 0.4, release=False)
    page.keyboard.press("Space")
    until(page, lambda: page.inner_text("#clock") > "0:04.2")  # past the view's end
    assert page.evaluate("document.getElementById('timeline').scrollLeft") == 0
    page.mouse.up()
    assert flags(page) == "--only 0:00.8-0:01.6"
    expect(page.locator("#timeline")).not_to_have_js_property("scrollLeft", 0)


def test_requests_for_what_was_left_are_aborted(page):
    held, aborted = [], []
    page.route("**/api/sound*", lambda route: held.append(route))
    page.on("requestfailed", lambda sent: aborted.append(sent.url))
    page.keyboard.press("End")
    until(page, lambda: held)
    page.keyboard.press("Home")
    until(page, lambda: held[0].request.url in aborted)
    expect(page.locator("#message")).to_be_hidden()


def test_an_export_outlasts_a_reload_can_be_cancelled_and_replaces_only_when_told(page, folder, monkeypatch):
    def stall(export, *seconds, advance=Export._advance):
        while True:
            advance(export, 1, 4)
            threading.Event().wait(0.05)

    (older := folder / "talk.clean.mp4").write_text("older")
    page.dblclick("#export")
    in_view(page, "#exporting", "talk.clean.mp4 exists")
    with monkeypatch.context() as patch:
        patch.setattr(Export, "_advance", stall)
        page.dblclick("#replace")
        expect(page.locator("#exporting progress")).to_have_js_property("value", 0.25)
        page.reload()
        page.click("#cancel")
        in_view(page, "#exporting", "cancelled")
    assert (older.read_text(), sorted(os.listdir())) == ("older", ["song.wav", older.name, "talk.mp4"])

    page.fill("#output", older.name)
    page.keyboard.press("Control+s")
    page.click("#keep-both")
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_bytes() == (folder / "talk.clean-2.mp4").read_bytes()
    assert (older.read_text(), command(page)) == ("older", "bgmsep clean talk.mp4 -o talk.clean-2.mp4")
