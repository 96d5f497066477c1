"""What goes into plots and pages."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import FontEntry, fontManager

import bgmsep
from bgmsep import Findings, Job, Options
from bgmsep.report.figure import draw
from bgmsep.report.fonts import drawable
from bgmsep.report.page import Line, _choose, write_report
from tests.helpers import RATE, halve, make_media, real_music


@pytest.mark.parametrize(
    ("name", "format", "late_s"), [("k.mkv", None, 0), ("k.mkv", "wav", 1), ("k.mkv", None, 5), ("k.mp4", None, 0)]
)
def test_a_parts_players_are_in_step(tmp_path, name, format, late_s):
    """The part starts on a key frame, and the sound may start after the video, or after the part."""
    sound = np.resize(real_music(RATE, 1, 3), (1, (7 - late_s) * RATE))
    source = make_media(tmp_path / name, sound, video_s=7, start_s=late_s, video_options={"g": "25"})
    cleaned = bgmsep.clean_file(source, None, halve, start_s=4, end_s=6.5, format=format)
    job = Job(source, cleaned.output, Options(start_s=4, end_s=6.5))
    write_report(tmp_path / "page.html", [Line(name, job, cleaned.duration_s, cleaned.findings)])
    players = re.findall(r'data:audio/mpeg;base64,([^"]+)', (tmp_path / "page.html").read_text())
    before, after, removed = (soundfile.read(io.BytesIO(base64.b64decode(player)))[0] for player in players)
    assert len(before) == pytest.approx(2.5 * RATE, rel=0.05)
    assert min(bgmsep.sdr(after, before / 2), bgmsep.sdr(removed, before / 2)) > 12


@pytest.mark.parametrize(
    ("with_music", "without", "others"), [(101, 0, [37, 44, 51, 58, 65, 72, 79, 86, 93, 100]), (32, 69, [30, 31])]
)
def test_the_top_files_and_a_sample_of_the_rest_get_players(with_music, without, others):
    job = Job(Path("a.wav"), Path("b.wav"))
    lines = [Line("a", job, 1, Findings(music_spans=((0, 1),)))] * with_music + [
        Line("b", job, 1, Findings())
    ] * without
    assert _choose([*lines, Line("c", job, error="no")]) == [*range(30), *others]


@pytest.fixture
def fonts(monkeypatch):
    """Only Matplotlib's own, whatever this machine has."""
    own = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", [*own, FontEntry("removed.ttf", "A Sans", weight=400)])


def install_font(path, characters):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((500, 700))
    pen.lineTo((900, 0))
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "peak"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "peak"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "peak": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "peak"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Peaks", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    fontManager.addfont(path)


@pytest.mark.filterwarnings("error:Glyph")
def test_a_title_takes_any_installed_font_and_never_shows_boxes(fonts, wav):
    assert drawable("cafe\u0301 狗叫\udcff.wav") == ("café ….wav", ["DejaVu Sans"])
    install_font(wav.with_name("peaks.ttf"), "狗叫")
    assert drawable("狗叫 소리.wav") == ("狗叫 ….wav", ["DejaVu Sans", "Peaks"])
    source = wav.rename(wav.with_name("狗叫 소리.wav"))
    assert draw(Job(source, source), source, "png").startswith(b"\x89PNG")
