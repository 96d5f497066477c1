"""The report in a real browser."""

import re

import pytest
import soundfile
from playwright.sync_api import expect

from bgmsep import Findings, Job
from bgmsep.report import page as report
from bgmsep.report.page import Line, write_report
from tests.helpers import RATE
from tests.pages import tabs_of

FILES, FAILED, TOP = 25_000, 25, 3
AWKWARD = "</script><img src=x onerror=alert(1)>狗叫.wav"


def share(number):
    """Unlike the names' order. Every second file has no music."""
    return number % 2 * (number * 7919 % FILES) / FILES


RANKED = sorted((number for number in range(FILES) if number % 1000), key=share, reverse=True)


@pytest.fixture(scope="module")
def address(tmp_path_factory, mixture, event):
    folder = tmp_path_factory.mktemp("report")
    job = Job(folder / "in.wav", folder / "out.wav")
    soundfile.write(job.source, mixture[: 2 * RATE], RATE)
    soundfile.write(job.output, event[: 2 * RATE], RATE)
    lines = [
        Line(f"clip {n}.wav", job, 2 + n % 97, Findings(("neural",), ((0, 1),) * (n % 2), share(n)))
        if n % 1000
        else Line(f"clip {n}.wav", job, error="it has no sound")
        for n in range(FILES)
    ]
    lines[2] = lines[2]._replace(name=AWKWARD, findings=Findings(notes=("left out a cover",)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "TOP_PLAYABLE", TOP)
        patch.setattr(report, "OTHERS_PLAYABLE", 1)
        write_report(folder / "report.html", lines)
    assert (folder / "report.html").stat().st_size < 5_000_000
    return (folder / "report.html").as_uri()


@pytest.fixture
def page(chromium, address):
    """No script may fail, and nothing may be fetched."""
    with tabs_of(chromium, own=(address, "data:")) as open_tab:
        yield open_tab(address)


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_failures_come_first_and_all_can_be_listed(page):
    expect(page.get_by_text("clip 0.wav: it has no sound")).to_be_in_viewport()
    expect(page.locator("tbody tr").first).to_be_in_viewport()
    page.get_by_text(f"Show all {FAILED}").click()
    assert column(page, 2) == [f"clip {number}.wav" for number in range(0, FILES, 1000)]


def test_the_most_music_comes_first_and_plays(page):
    assert column(page, 2) == [f"clip {number}.wav" for number in RANKED[:100]]
    assert page.locator("*").count() < 1000
    listen = page.get_by_role("button", name="Listen")
    expect(listen).to_have_count(TOP)
    listen.first.click()  # it starts open
    expect(page.locator("audio")).to_have_count(0)
    listen.last.click()
    page.locator("audio").first.evaluate("sound => { sound.currentTime = 1; sound.loop = true; return sound.play() }")
    page.locator("audio").first.evaluate("sound => sound.pause()")
    page.get_by_role("button", name="After").click()
    expect(page.locator("audio").nth(1)).to_be_visible()
    before, after, _ = page.locator("audio").evaluate_all("sounds => sounds.map(sound => sound.currentTime)")
    assert after == pytest.approx(before, abs=0.01)
    assert before > 0


def test_the_table_sorts_and_turns_pages(page):
    page.get_by_role("button", name="File").click()
    assert column(page, 2)[1:12] == [f"clip {number}.wav" for number in (0, 1, *range(3, 12))]
    page.get_by_role("button", name="Next").click()
    expect(page.locator("output")).to_have_text("101–200 of 25,000")
    for length in ("98.0", "2.0"):
        page.get_by_role("button", name="Length (s)").click()
        assert set(column(page, 5)) == {length}


def test_the_table_filters_and_names_stay_text(page):
    for kind, count in {"With music": "12,500", "Without music": "12,475", "With players": TOP + 1}.items():
        page.get_by_label("Show").select_option(label=kind)
        expect(page.locator("output")).to_have_text(re.compile(f"of {count}$"))
    page.get_by_label("Show").select_option(label="All")
    page.get_by_role("searchbox").fill("COVER 狗")
    assert column(page, 2) == [AWKWARD]
    page.get_by_role("searchbox").fill("nothing like it")
    expect(page.locator("output")).to_have_text("No file matches")
