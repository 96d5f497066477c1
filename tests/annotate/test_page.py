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
PRESS_WHEN_THE_NEXT_VIDEO_APPEARS = """(key) => new MutationObserver((_, observer) => {
    if (document.getElementById("name").textContent === "dog/0.mp4") return;
    observer.disconnect();
    setTimeout(() => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })));
}).observe(document.getElementById("name"), { childList: true })"""


def wait(page, status, name=None):
    if name:
        expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#status")).to_have_attribute("data-is", status)
    expect(page.locator("#sound-note")).not_to_contain_text("Analysing…")
    expect(page.locator("#save")).to_be_enabled()


def stored(videos):
    return [(name, entry.verdict) for name, _, entry in open_project(videos).store.entries_after(0)]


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
        drag(page, suggested[0] / 4 + 0.002, 0.602)  # the suggestion's edge
        assert boundaries(page) == pytest.approx([2.4, suggested[1]], abs=0.03)
        drag(page, suggested[1] / 4 - 0.002, 0.048)  # an edge, past the other one
        assert boundaries(page) == pytest.approx([0.2, suggested[1]], abs=0.03)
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
        expect(second.locator("#entries")).to_contain_text("the entries differ on the end")
        second.dblclick("#save")
        second.keyboard.press("Enter")
        for part in ("#message", "#replace", "#entries .own"):
            expect(second.locator(part)).to_be_in_viewport(ratio=1)
        assert len(stored(videos)) == 2
        second.click("#replace")
        expect(second.locator("#state")).to_have_text("Done")
        expect(second.locator("#entries .settled")).to_contain_text("3.05")
        second.keyboard.press("z")
        expect(second.locator("#entries .own")).to_contain_text("3.90")


def test_one_gesture_makes_one_change_that_can_be_undone(tabs, videos):
    label(open_project(videos), "dog/0.mp4", 0.5, 2.5)
    with serving("avel", "annotate", videos, "--annotator", "a") as address:
        page = tabs(f"{address}&video=dog/0.mp4")
        wait(page, "saved", "dog/0.mp4")
        for key in ("x", "Enter"):
            page.evaluate(PRESS_WHEN_THE_NEXT_VIDEO_APPEARS, key)
            page.dblclick("#none")
            wait(page, "suggested", "dog/1.mp4")
            expect(page.locator("#message")).to_have_text("Saved dog/0.mp4: no event.")
            page.keyboard.press("z")
            wait(page, "saved", "dog/0.mp4")
            assert boundaries(page) == [0.5, 2.5]
        assert stored(videos) == [("dog/0.mp4", verdict) for verdict in ("event", "none", "event", "none", "event")]

        drag(page, 0.8, 0.805)  # a click that slips
        expect(page.locator("#clock")).to_have_text("3.20 s")
        assert boundaries(page) == [0.5, 2.5]
        drag(page, 0.8, 0.9)
        page.keyboard.press("Control+z")
        wait(page, "saved")
        assert boundaries(page) == [0.5, 2.5]

        page.fill("#search", "saw")
        page.keyboard.type("\n\n")
        wait(page, "suggested", "saw/4.mp4")
        page.go_back()
        wait(page, "suggested", "saw/3.mp4")

        page.fill("#label", "")
        page.keyboard.type("\nfox")
        assert page.input_value("#label") == "fox"
        expect(page.locator("#message")).to_contain_text("the class is missing")
        page.fill("#onset", "2,5")
        page.fill("#offset", "0:03")
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text(
            "Saved saw/3.mp4: fox, 2.50 to 3.00 s, BGM. An event under 1 s"
        )
        expect(page.locator("#message")).to_be_in_viewport(ratio=1)
        page.keyboard.press("z")
        wait(page, "edited", "saw/3.mp4")
        expect(page.locator("#progress")).to_contain_text("1 of 6 labelled")
    assert stored(videos)[5:] == [("saw/3.mp4", "event"), ("saw/3.mp4", "withdrawn")]


def test_a_video_plays_and_can_be_marked_or_left_while_it_is_analysed(tabs, videos):
    make_media(videos / "long.mp4", np.sin(np.arange(100 * 8000) / 9) / 9, rate=8000, video_s=1)
    with serving("avel", "annotate", videos) as address:
        page, held, aborted = tabs(f"{address}&video=saw/5.mp4"), [], []
        wait(page, "suggested")
        page.route("**/api/sound?*", lambda route: held.append(route))  # analyses that take for ever
        page.route("**/api/progress?*", lambda route: route.fulfill(json={"share": 0.25}))
        page.on("requestfailed", lambda sent: aborted.append(sent.url))
        page.keyboard.press("]")
        expect(page.locator("#sound-note")).to_contain_text("Analysing… 25%")
        expect(page.locator("#name")).to_have_text("long.mp4")
        page.keyboard.type("++++++ ")
        drag(page, 0.2, 0.6, release=False)
        scroll = page.locator("#timeline").evaluate("element => element.scrollLeft")
        until(page, lambda: float(page.text_content("#clock").removesuffix(" s") or 0) > 3)  # past the view's end
        assert page.locator("#timeline").evaluate("element => element.scrollLeft") == scroll
        page.mouse.up()
        assert np.diff(boundaries(page)) == pytest.approx(0.9, abs=0.1)
        page.fill("#onset", "1:30")
        page.fill("#offset", "1:32")
        page.fill("#label", "hum")
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("hum, 90.00 to 92.00 s")
        until(page, lambda: any("/api/sound" in url and "long.mp4" in url for url in aborted))

        until(page, lambda: held[-1].request.url.endswith("0.mp4"))
        page.keyboard.press("Shift+ArrowRight")
        drag(page, 0.5, 0.9, release=False)
        held[-1].continue_()  # the suggestion arrives during the drag
        expect(page.locator("#sound-note")).to_be_empty()
        page.mouse.up()
        page.keyboard.press("ArrowRight")
        expect(page.locator("#clock")).to_have_text("1.04 s")
        expect(page.locator("#music")).to_be_checked()
        assert boundaries(page) == pytest.approx([2, 3.6], abs=0.011)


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
        wait(page, "empty", "b.mp4")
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
