import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, strategies as st

from avel.annotate import store
from avel.annotate.audio_analysis import loudest_stretch
from avel.annotate.entries import Entry, State, merge
from avel.annotate.video_folder import Folder, class_of
from bgmsep import InputError
from tests.annotate.helpers import label, open_project
from tests.helpers import assert_refused, run

NONE, SKIP = Entry("n", "none"), Entry("s", "skip")


def event(onset_s, offset_s, label="dog", **flags):
    return Entry("a", "event", label, onset_s, offset_s, **flags)


@pytest.mark.parametrize(
    ("entries", "state", "span"),
    [
        ([SKIP], State.UNLABELLED, None),
        ([event(1, 5), SKIP], State.SETTLED, (1, 5)),
        ([event(1, 5), event(1.49, 5.2, "Dog")], State.SETTLED, (1.245, 5.1)),
        ([event(0.2, 5), event(0.7, 5)], State.DISPUTED, None),  # 0.7 - 0.2 is under 0.5 in floating point
        ([event(1, 5), event(1, 5.5)], State.DISPUTED, None),
        ([event(1, 5), event(1, 5, "cat")], State.DISPUTED, None),
        ([event(1, 5), event(1, 5, has_music=True)], State.DISPUTED, None),
        ([event(0, 0.3), NONE], State.DISPUTED, None),
        ([event(1, 5), event(3, 9), event(3.2, 9)], State.SETTLED, (3.1, 9)),
        ([event(1, 5), event(2, 5), event(3, 5)], State.DISPUTED, None),
        ([event(1, 5), NONE, NONE], State.SETTLED, (0, 0)),
    ],
)
def test_entries_are_merged_only_where_most_agree(entries, state, span):
    outcome = merge("video", entries, 0)
    assert outcome.state == state
    assert (outcome.merged and (outcome.merged.onset_s, outcome.merged.offset_s)) == pytest.approx(span)


@given(st.lists(st.builds(event, st.floats(0, 1), st.floats(4, 5), has_music=st.booleans()), min_size=2, max_size=5))
def test_merging_ignores_the_order_of_saving_and_stays_near_an_entry(entries):
    (state, merged), backwards = merge("video", entries, 0), merge("video", entries[::-1], 0)
    assert (state, merged) == backwards
    if merged:
        assert min(abs(merged.onset_s - entry.onset_s) for entry in entries) <= 0.25
        assert merged.has_music == (np.mean([entry.has_music for entry in entries]) > 0.5)


def test_the_chosen_share_goes_to_a_second_annotator():
    def chosen(share):
        return {n for n in range(4000) if merge(f"{n}.mp4", [event(1, 5)], share).state == State.WANTS_SECOND}

    assert len(chosen(0.2)) == pytest.approx(800, rel=0.1)
    assert set() == chosen(0) < chosen(0.2) < chosen(0.5) < chosen(1) == set(range(4000))


def test_each_annotator_is_offered_what_needs_them(videos):
    project = open_project(videos, second_share=1)
    for name in project.folder.names:
        label(project, name)
    assert project.find("A", "todo") is None
    project.reserve("dog/0.mp4", "c")
    assert project.find("b", "todo") == "dog/1.mp4"
    for name in project.folder.names:
        label(project, name, 2 if name == "saw/4.mp4" else 1.1, by="b")
    assert (project.find("b", "todo"), project.find("c", "todo")) == (None, "saw/4.mp4")
    assert project.find("a", "disputed", after="saw/5.mp4") == "saw/4.mp4"
    assert project.find("a", "any", after="dog/0.mp4", step=-1, text="DOG") == "dog/2.mp4"
    label(project, "saw/4.mp4", 2.1, by="c")
    assert project.progress() == {State.SETTLED: 6}
    assert open_project(videos, None).store.second_share() == 1


def test_entries_follow_a_moved_folder_and_a_renamed_video(videos):
    label(open_project(videos), "dog/0.mp4")
    moved = videos.rename(videos.with_name("elsewhere"))
    (moved / "dog/0.mp4").rename(moved / "saw/renamed.mp4")
    assert {name: o.merged.label for name, o in open_project(moved).outcomes.items()} == {"saw/renamed.mp4": "dog"}


def test_only_videos_inside_the_folder_are_listed(videos, originals):
    (videos / "out.mp4").symlink_to(originals / "dog/0.mp4")
    (videos / "out").symlink_to(originals / "saw")
    (videos / "in.mp4").symlink_to(videos / "dog/0.mp4")
    for name in ("sound.wav", "._0.mp4", os.fsdecode(b"caf\xe9.MOV")):
        (videos / name).touch()
    folder = Folder(videos, follow_links=False)
    assert (folder.names[:2], len(folder.names), folder.links_out) == ([r"caf\xe9.MOV", "in.mp4"], 8, 4)
    assert len(Folder(videos, follow_links=True).names) == 12
    assert Folder(videos / "dog/1.mp4", follow_links=False).names == ["1.mp4"]
    assert [class_of(name) for name in ("a.mp4", "dog/2026/a.mp4", "Train/dog/a.mp4")] == ["", "dog", "dog"]


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 2", "format 2.*upgrade"), ("PRAGMA application_id = 0", "another program's")],
)
def test_a_newer_or_foreign_file_is_refused_untouched(videos, change, message):
    path = open_project(videos).store.path
    with closing(sqlite3.connect(path)) as database:
        database.execute(change)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        store.Store(path)
    assert path.read_bytes() == before


def test_bad_arguments_get_one_line(videos, tmp_path):
    (tmp_path / "empty").mkdir()
    assert_refused(run("annotate", tmp_path / "empty", program="avel"), "holds no video")
    assert_refused(run("annotate", videos, "--labels", videos / "dog/0.mp4", program="avel"), "not a database")
    assert_refused(run("export", videos, program="avel"), "label the videos with `avel annotate`")


@given(st.integers(0, 200), st.integers(10, 200), st.floats(1e-6, 1))
def test_the_loudest_stretch_is_found_at_any_level(start, length, level):
    power = np.full(600, 1e-4 * level)
    assert loudest_stretch(power) == (0, 12)
    power[start : start + length] = power[590:592] = level
    assert loudest_stretch(power) == pytest.approx((start / 50, (start + length) / 50))
