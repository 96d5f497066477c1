import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, strategies as st

from avel.annotate import store
from avel.annotate.audio_analysis import loudest_stretch
from avel.annotate.entries import WITHDRAWN, Entry, State, differences, merge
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


def swap(first, second):
    aside = first.rename(first.with_name("aside"))
    second.rename(first)
    aside.rename(second)


@pytest.mark.parametrize("same_size", [False, True])
def test_entries_follow_content_when_videos_are_swapped_or_replaced(tmp_path, same_size):
    def labels():
        return {name: outcome.merged.label for name, outcome in open_project(tmp_path).outcomes.items()}

    for number, name in enumerate("abcd"):
        (tmp_path / f"{name}.mp4").write_text(name * (5 if same_size else 5 + number))
    project = open_project(tmp_path)
    for name in "abc":
        label(project, f"{name}.mp4", label=name)
    swap(tmp_path / "a.mp4", tmp_path / "b.mp4")
    swap(tmp_path / "c.mp4", tmp_path / "d.mp4")
    assert labels() == {"a.mp4": "b", "b.mp4": "a", "d.mp4": "c"}
    before = (tmp_path / "a.mp4").read_text()
    (tmp_path / "a.mp4").write_text("other")
    assert labels() == {"b.mp4": "a", "d.mp4": "c"}
    label(open_project(tmp_path), "a.mp4", label="new")
    (tmp_path / "a.mp4").rename(tmp_path / "e.mp4")
    assert labels() == {"e.mp4": "new", "b.mp4": "a", "d.mp4": "c"}
    (tmp_path / "e.mp4").write_text(before)
    assert labels() == {"e.mp4": "b", "b.mp4": "a", "d.mp4": "c"}


def test_format_1_is_read_unchanged_and_becomes_format_2_at_the_first_save(videos):
    label(project := open_project(videos), "dog/0.mp4")
    with closing(sqlite3.connect(project.store.path)) as database:
        database.execute("PRAGMA user_version = 1")
        before = project.store.path.read_bytes()
        assert open_project(videos).state("dog/0.mp4") == State.SETTLED
        assert project.store.path.read_bytes() == before
        label(project, "dog/0.mp4", verdict=WITHDRAWN)
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
    assert [entry.verdict for *_, entry in project.store.entries_after(0)] == ["event", WITHDRAWN]
    assert (open_project(videos).outcomes, project.find("a", "todo")) == ({}, "dog/0.mp4")


def test_a_dispute_names_what_differs():
    assert differences([event(1, 5), event(1.4, 6, "Dog"), SKIP]) == ["the end"]
    assert differences([event(1, 5), event(2, 5, "cat")]) == ["the class", "the start"]
    assert differences([event(1, 5, has_music=True), event(1, 5), NONE]) == [
        "whether there is an event",
        "whether there is BGM",
    ]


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
    [("PRAGMA user_version = 3", "format 3.*upgrade"), ("PRAGMA application_id = 0", "another program's")],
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
