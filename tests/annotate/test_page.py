"""The page in a real browser, and the manual's commands from a folder of videos to `avel eval`."""

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.annotate.helpers import label, open_project, read_rows
from tests.helpers import RATE, make_media, run
from tests.manual import commands
from tests.pages import BRIGHTNESS, drag, serving, until

ANNOTATE, EXPORT, CLEAN, CHECK, EVALUATE = commands("docs/annotate.md")
WATCH_SPEAKERS = """() => {
    const connect = AudioNode.prototype.connect;
    window.channelsPlayed = [];
    ChannelSplitterNode.prototype.connect = function (speakers, channel) {
        channelsPlayed.push(channel);
        return connect.call(this, speakers, channel);
    };
}"""


def wait(page, status, name=None):
    if name:
        expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#status")).to_have_attribute("data-is", status)
    expect(page.locator("#sound-note")).not_to_have_text("Analysing…")


def boundaries(page):
    return [float(page.input_value(field)) for field in ("#onset", "#offset")]


def test_from_a_dragged_region_to_an_evaluation(tabs, videos):
    def command(words):
        result = run(*words[1:], program=words[0], cwd=videos.parent)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with serving(*ANNOTATE, cwd=videos.parent) as address:
        page = tabs(address)
        wait(page, "suggested", "dog/0.mp4")
        suggested = boundaries(page)
        drag(page, suggested[0] / 4 + 0.002, 0.6)  # from the suggestion's very edge
        assert boundaries(page) == pytest.approx([suggested[0], 2.4], abs=0.03)
        drag(page, 0.598, 0.05)  # an edge, past the other one
        assert boundaries(page) == pytest.approx([0.2, 2.4], abs=0.03)
        drag(page, 0.5, 0.9, down=180)  # on the spectrogram, starting inside the region
        assert boundaries(page) == pytest.approx([2, 3.6], abs=0.011)
        drag(page, 0.504, 0.129)  # its left edge
        page.keyboard.type("bs")
        wait(page, "saved")
        page.reload()
        wait(page, "saved", "dog/0.mp4")
        assert boundaries(page) == pytest.approx([0.5, 3.6], abs=0.011)
        region, whole = (page.locator(part).bounding_box() for part in (".span", "#timeline"))
        assert (region["x"] - whole["x"], region["width"]) == pytest.approx(
            np.array([0.125, 0.775]) * whole["width"], abs=3
        )
        page.keyboard.press("n")
        for name in ("dog/1.mp4", "dog/2.mp4", "saw/3.mp4", "saw/4.mp4", "saw/5.mp4"):
            wait(page, "suggested", name)
            page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("Nothing is left")
        expect(page.locator("#progress")).to_contain_text("6 of 6 labelled")

    assert "wrote 6 clip(s) of 2 class(es)" in command(EXPORT)
    first, *others = read_rows(videos.parent / "dataset/clips.csv")
    assert [float(first[column]) for column in ("onset", "offset", "haveBGM")] == pytest.approx(
        [0.5, 3.6, 0], abs=0.011
    )
    assert [(row["label"], row["haveBGM"]) for row in others] == [("dog", "1")] * 2 + [("saw", "1")] * 3
    command(CLEAN)
    before, after = (
        [file.read_bytes() for file in sorted(videos.parent.glob(f"{folder}/*.mp4"))]
        for folder in ("dataset/videos", "guided")
    )
    assert [a == b for a, b in zip(before, after, strict=True)] == [True] + [False] * 5  # as the flags say
    pytest.importorskip("timm", reason="the rest needs the avel extra")
    assert "no problems" in command(CHECK)
    assert "cleaned" in command(EVALUATE)


def test_names_stay_text_and_a_stale_tab_replaces_nothing_unseen(tabs, videos):
    markup = "<img src=x onerror=alert(1)>"
    name = f"{markup}/{markup} #?&%.mp4"
    (videos / markup).mkdir()
    (videos / "dog/0.mp4").rename(videos / name)
    label(open_project(videos), name, by=f"{markup}2", label=markup, has_music=True)
    with serving("avel", "annotate", videos, "--annotator", markup, "--second-share", 100) as address:
        first, second = tabs(address), tabs(address)
        for page, end in ((first, "3.9"), (second, "3.1")):
            wait(page, "suggested", name)
            page.fill("#offset", end)
            page.click("#save")
            expect(page.locator("#entries tr").first).to_contain_text(f"{markup} (you){markup}")
        expect(second.locator("#message")).to_contain_text("another tab has changed your entry")
        expect(second.locator("#entries tr").first).to_contain_text("3.90")
        expect(second.locator("#entries tr").nth(1)).to_contain_text(f"{markup}2{markup}1.003.00")
        expect(second.locator("#state")).to_contain_text("Disputed")
        assert (second.input_value("#label"), second.locator("img").count()) == (markup, 0)
        second.click("#save")
        expect(second.locator("#state")).to_have_text("Done")


def test_awkward_videos_can_be_labelled_or_passed(tabs, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (videos := tmp_path / "videos").mkdir()
    make_media(videos / "a.ts", np.sin(np.arange(13 * RATE) / 9) / 9, video_s=13, flash_s=12)
    (videos / "b.mp4").write_bytes(b"broken")
    with av.open(videos / "c.mov", "w") as container:  # a container that browsers know, with a codec that they do not
        stream = container.add_stream("prores_ks", 5, width=64, height=48, pix_fmt="yuv422p10le")
        stream.set_display_rotation(90)
        for frame in [*(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 255, np.uint8)) for _ in range(15)), None]:
            container.mux(stream.encode(frame))
    with serving("avel", "annotate", videos) as address:
        page = tabs(address)
        wait(page, "suggested", "a.ts")
        for key in ["Shift+ArrowRight"] * 12 + ["ArrowRight"]:
            page.keyboard.press(key)
        until(page, lambda: page.evaluate(BRIGHTNESS) > 200)
        page.evaluate(WATCH_SPEAKERS)
        page.keyboard.type("ic ")
        assert boundaries(page)[0] == 12.04
        until(page, lambda: page.evaluate(BRIGHTNESS) < 100)
        page.keyboard.press("c")
        assert page.evaluate("channelsPlayed") == [1, 0]
        page.keyboard.press("x")
        expect(page.locator("#video-note")).to_contain_text("cannot read")
        page.keyboard.press("k")
        wait(page, "empty", "c.mov")
        until(page, lambda: page.evaluate(BRIGHTNESS) > 200)
        assert page.evaluate("document.getElementById('video').videoWidth") == 48
        drag(page, 0.9, 0.2)
        page.keyboard.type("lmime\n")
        wait(page, "saved")
    none, _, event = (entry for _, _, entry in open_project(videos).store.entries_after(0))
    assert (none.verdict, event.label, event.audio_irrelevant) == ("none", "mime", True)
    assert (event.onset_s, event.offset_s) == pytest.approx((0.6, 2.7), abs=0.011)
