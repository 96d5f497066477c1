from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from bgmsep import InputError
from bgmsep.support.annotations import Annotations, Known
from bgmsep.support.times import parse_time

CLEAN = "sample_id,onset,offset,label,haveBGM\n7,3.5,8,dog,1\nb,0,10,saw,0\n"
AVE_PM = Path(__file__).parents[3] / "shared/annotations/ave-pm"


def load(tmp_path, text):
    (tmp_path / "clips.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Annotations(tmp_path / "clips.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("3.5", "3,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("dog", "dog\0").replace("saw", "\u200bsaw\xa0"),
        CLEAN.replace("sample_id,onset", "Sample ID,ONSET (s)").replace("haveBGM", "have_bgm"),
        "My clips, May 2026\n\n" + CLEAN.replace("\nb", "\n,,,,\n\nb"),
        CLEAN.replace(",1\n", ",yes\n").replace(",0\n", ",FALSE\n"),
        CLEAN.replace("3.5", "0:03.5").replace("\n7,", "\n007.mp4,".replace(".mp4", "")),
        CLEAN.replace("\n7,", "\n7.mp4,").replace("\nb,", "\nclips\\b.wav,"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, text):
    annotations = load(tmp_path, text)
    assert annotations.about(Path("clips/7.mp4")) == Known([(3.5, 8)], "dog", True)
    assert annotations.about(Path("clips/b.wav")) == Known([(0, 10)], "saw", False)
    assert annotations.about(Path("clips/c.wav")) == Known()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("3.5", "soon"), "line 2: 'soon' is not a time"),
        (CLEAN.replace("3.5", "nan"), "line 2: 'nan' is not a time"),
        (CLEAN.replace("3.5", "9"), "line 2: the event ends at 8, before"),
        (CLEAN.replace("3.5", "3,5"), "line 2: 6 values under 5 columns"),
        (CLEAN.replace("saw,0", "saw,maybe"), "line 3: haveBGM is 'maybe'"),
        (CLEAN.replace("onset,offset", "start,end"), "onset and offset, not start"),
        (CLEAN + "7,9,10,dog,0", "line 4: haveBGM contradicts"),
        (CLEAN.replace("offset", "onset"), "stands twice"),
        (CLEAN.replace("dog", '"dog'), "check its quotes"),
        (CLEAN.split("\n", 1)[1], "no header row"),
        (CLEAN.split("\n", 1)[0], "no rows"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_unclear_file_names_row_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_source_video_gets_every_event_on_its_own_timeline(tmp_path):
    rows = "sample_id,video_id,event_start,event_end,onset,offset,haveBGM\n1,v9,21,25,1,5,0\n2,v9,32,40,2,10,1"
    annotations = load(tmp_path, rows)
    assert annotations.about(Path("v9.mp4")) == Known([(21, 25), (32, 40)], None, True)
    assert annotations.about(Path("1.mp4")) == Known([(1, 5)], None, False)


def test_irrelevant_audio_says_nothing_about_the_wanted_sound(tmp_path):
    text = "sample_id,onset,offset,label,haveBGM,audio_irrelevant\n7,3.5,8,dog,1,yes\nb,0,10,saw,0,"
    annotations = load(tmp_path, text)
    assert [(row.label, row.audio_irrelevant) for row in annotations.rows] == [("dog", True), ("saw", False)]
    assert annotations.about(Path("7.mp4")) == Known(None, None, True)
    assert annotations.about(Path("b.mp4")) == Known([(0, 10)], "saw", False)
    with pytest.raises(InputError, match="line 2: audio_irrelevant is 'partly'"):
        load(tmp_path, text.replace("yes", "partly"))


@pytest.mark.parametrize(("cell", "label"), [("'=1+1", "=1+1"), ("'@home", "@home"), ("'90s", "'90s")])
def test_only_a_quote_that_guards_a_formula_is_dropped(tmp_path, cell, label):
    assert load(tmp_path, CLEAN.replace("dog", cell)).rows[0].label == label


@given(st.integers(0, 10**7))
def test_every_spelling_of_a_time_agrees(centiseconds):
    minutes, seconds = divmod(centiseconds / 100, 60)
    spellings = [
        f"{centiseconds / 100}",
        f"{minutes:.0f}:{seconds:05.2f}",
        f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:05.2f}",
    ]
    for text in (*spellings, *(text.replace(".", ",") for text in spellings)):
        assert parse_time(text) == pytest.approx(centiseconds / 100)


@pytest.mark.skipif(not AVE_PM.exists(), reason="needs AVE-PM's label files in ../shared")
def test_ave_pm_joins_its_five_files():
    whole, train = Annotations(AVE_PM / "PM400-to-AVEPM.csv"), Annotations(AVE_PM / "train.csv")
    assert Counter(row.split for row in whole.rows) == {"train": 17_698, "val": 2606, "test": 5031}
    assert whole.about(Path("1.mp4")) == train.about(Path("1.mp4")) == Known([(0, 10)], "playing flute", True)


def test_the_closest_name_wins_and_a_doubt_is_refused(tmp_path):
    annotations = load(tmp_path, "sample_id,label\nclip.wav,top\nday2/clip,second\n7,seven\n007,bond\n")
    files = [Path(name) for name in ("a/clip.wav", "a/day2/clip.wav", "7.wav", "007.wav")]
    annotations.check_unambiguous(files)
    assert [annotations.about(file).label for file in files] == ["top", "second", "seven", "bond"]
    for other in ("a/day3/clip.wav", "a/day2/clip.mp4", "07.wav"):
        with pytest.raises(InputError, match=f"could be .* or {other}"):
            annotations.check_unambiguous([*files, Path(other)])
