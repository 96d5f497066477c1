import os
import re
import shutil
from collections import Counter
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, strategies as st
from mutagen.mp4 import MP4

from avel.annotate import export as exporting
from avel.annotate.video_file import open_video
from avel.config import Config
from avel.data.checking import find_problems
from avel.data.loading import load_dataset
from bgmsep import BgmsepError, InputError
from bgmsep.media import VideoSource
from bgmsep.support.annotations import Annotations, Known
from bgmsep.synthetic import scene
from tests.annotate.helpers import cut_off_video, label, open_project, read_rows
from tests.helpers import RATE, click_time, decode, flash_time, make_media, packets, run, stored_s, trim, visible_files

AVE_PM = Path(__file__).parents[3] / "shared/annotations/ave-pm/PM400-to-AVEPM.csv"


def export(project, output, least_clips=0):
    return exporting.export(project, output, least_clips=least_clips, jobs=1, settings={})


def copies(videos, folder, count):
    """Videos that play alike but differ in their titles."""
    (videos / folder).mkdir()
    for number in range(count):
        copy = MP4(shutil.copy(videos / "dog/0.mp4", videos / folder / f"{number}.mp4"))
        copy["©nam"] = f"{folder}{number}"
        copy.save()
    return [f"{folder}/{number}.mp4" for number in range(count)]


@given(st.floats(1, 100), st.floats(0, 0.9), st.floats(0.01, 1), st.floats(0, 1))
def test_windows_are_whole_adjacent_and_cover_the_event_if_they_fit(duration_s, start, length, chance):
    event = start * duration_s, (start + length * (1 - start)) * duration_s
    starts, ends = np.array(exporting.windows(event, duration_s, chance)).T
    assert 0 <= starts[0] < ends[-1] <= duration_s
    assert ends - starts == pytest.approx(min(10, duration_s), abs=0.051)
    assert starts[1:] == pytest.approx(ends[:-1])
    assert (starts[0] - 1e-3 <= event[0] and event[1] <= ends[-1] + 1e-3) or duration_s < 10 * (len(starts) + 1)


def test_short_events_do_not_all_lie_in_the_middle_of_their_clips(tmp_path):
    (tmp_path / "videos").mkdir()
    names = [
        make_media(tmp_path / f"videos/{n}.mp4", np.zeros(22 * RATE), video_s=22, flash_s=n).name for n in range(4)
    ]
    project = open_project(tmp_path / "videos")
    for name in names:
        label(project, name, 10, 12)
    rows = export(project, tmp_path / "out").rows
    assert [row["offset"] - row["onset"] for row in rows] == pytest.approx([2] * 4)
    assert len({row["onset"] for row in rows}) > 1


@pytest.mark.skipif(not AVE_PM.exists(), reason="needs AVE-PM's label files in ../shared")
def test_events_give_as_many_clips_as_in_ave_pm():
    published = Counter(
        (row["video_id"], *(float(row[column]) for column in ("event_start", "event_end", "duration")))
        for row in read_rows(AVE_PM)
    )
    alike = [len(exporting.windows((start, end), length)) == n for (_, start, end, length), n in published.items()]
    assert np.mean(alike) > 0.99


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mov", "pcm_s16le"), ("a.mkv", "flac"), ("a.ts", "aac")]
)
def test_clips_keep_their_timing_and_stand_the_right_way_up(tmp_path, name, codec):
    sound = np.zeros(24 * RATE)
    sound[14 * RATE] = 0.9
    rotation = 90 * (name != "a.ts")  # which has no such flag
    source = make_media(
        tmp_path / name, sound, codec=codec, video_s=24, flash_s=14, video_options={"x264-params": "scenecut=0"},
        prepare=lambda container: container.streams.video[0].set_display_rotation(rotation),
    )  # fmt: skip
    project = open_project(source)
    label(project, name, 7.33, 18.5)
    first, second = export(project, tmp_path / "out").rows
    assert (first["start"], second["start"]) == pytest.approx((2.915, 12.915), abs=0.04)
    assert (first["start"] + first["onset"], second["start"] + second["offset"]) == pytest.approx((7.33, 18.5))
    assert (first["offset"], second["onset"]) == (10, 0)
    clip = tmp_path / f"out/videos/{second['sample_id']}.mp4"
    assert flash_time(clip) - click_time(clip) == pytest.approx(flash_time(source) - click_time(source), abs=0.001)
    assert second["start"] + click_time(clip) == pytest.approx(click_time(source) - decode(source)[1][0], abs=0.025)
    assert decode(clip)[1][-1] == pytest.approx(10, abs=0.03)
    with av.open(clip) as container:
        frame = next(container.decode(video=0))
    assert (frame.time, frame.width, frame.rotation) == (0, 48 if rotation else 64, 0)


@pytest.mark.parametrize("kind", ["long", "short", "trimmed"])
def test_a_clip_holds_no_position_and_nothing_from_outside_it(tmp_path, kind):
    seconds = 4 if kind == "short" else 24 if kind == "long" else 9
    sound, place = scene.music(seconds), {"location": "+12.3456+065.4321/"}
    source = make_media(tmp_path / "in.mov", sound, sound, video_s=seconds, tags=place)
    if kind == "trimmed":
        source = trim(source, tmp_path / "trimmed.mov", 5)
    source.chmod(0o600)
    project = open_project(source)
    label(project, source.name, *((13, 15) if kind == "long" else (1, 3)))
    export(project, tmp_path / "out")
    (clip,) = (tmp_path / "out/videos").iterdir()
    assert stored_s(clip) == pytest.approx([10 if kind == "long" else 4] * 2, abs=0.1)
    assert not re.search(b"loci|xyz|12.3456", clip.read_bytes()[:4000])
    assert kind != "short" or packets(clip, video=0) == packets(source, video=0)
    assert clip.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("open_gop", [0, 1])
def test_clips_move_to_a_key_frame_and_are_copied_with_nothing_from_outside(tmp_path, open_gop):
    sound = np.zeros(24 * RATE)
    sound[14 * RATE] = 0.9
    groups = {"x264-params": f"keyint=50:scenecut=0:b-adapt=0:open-gop={open_gop}"}
    source = make_media(tmp_path / "a.mov", sound, video_s=24, flash_s=14, video_options=groups)
    project = open_project(source)
    label(project, source.name, 7.33, 18.5)
    rows = export(project, tmp_path / "out").rows
    assert [(row["start"], row["onset"], row["offset"]) for row in rows] == [(2, 5.33, 10), (12, 0, 6.5)]
    clips = [tmp_path / f"out/videos/{row['sample_id']}.mp4" for row in rows]
    for clip in clips:
        assert set(packets(clip, video=0)) <= set(packets(source, video=0))
        with av.open(clip) as file:
            times_s = [frame.time for frame in file.decode(video=0)]
        assert (len(times_s), times_s[0]) == (len(packets(clip, video=0)), 0)
        assert 9.8 < times_s[-1] < 10
    assert (flash_time(clips[1]), click_time(clips[1])) == pytest.approx((2, 2), abs=0.001)


def test_the_list_of_videos_left_out_holds_no_absolute_path(videos, tmp_path):
    project = open_project(videos)
    (videos / "dog/1.mp4").write_text("broken")
    for name in ("dog/0.mp4", "dog/1.mp4"):
        label(project, name)
    export(project, tmp_path / "out")
    text = (tmp_path / "out/left-out.csv").read_text()
    assert "dog/1.mp4,unusable" in text
    assert tmp_path.name not in text


def test_splits_are_by_source_within_each_class_and_training_leaves_out_irrelevant_audio(videos, tmp_path):
    names = {"=1+1": copies(videos, "a", 10), '狗, "loud"': copies(videos, "b", 20)}
    shutil.copy(videos / "a/0.mp4", videos / "a/twin.mp4")
    make_media(videos / "mute.mp4", video_s=4)
    project = open_project(videos)
    for name, members in names.items():
        for member in members:
            label(project, member, label=name, has_music=name == "=1+1")
    label(project, "a/twin.mp4", label="=1+1")
    label(project, "dog/0.mp4", label='狗, "LOUD"', audio_irrelevant=True)
    label(project, "mute.mp4", label="=1+1")
    export(project, tmp_path / "out")

    rows = {row["video_id"]: row for row in read_rows(tmp_path / "out/clips.csv")}
    assert {row["label"] for row in rows.values()} == {"'=1+1", '狗, "loud"'}
    assert {name for name, row in rows.items() if row["audio_irrelevant"] == "1"} == {"dog/0.mp4", "mute.mp4"}
    assert rows["a/twin.mp4"]["split"] == rows["a/0.mp4"]["split"]
    for members in names.values():
        tenth = len(members) // 10
        assert Counter(rows[n]["split"] for n in members) == {"train": 7 * tenth, "val": tenth, "test": 2 * tenth}
    assert not decode(tmp_path / f"out/videos/{rows['mute.mp4']['sample_id']}.mp4")[0].any()
    data = Config.load(tmp_path / "out/avel.toml").data
    dataset = load_dataset(data)
    assert (dataset.classes, len(dataset.clips)) == (list(names), 31)
    assert list(find_problems(dataset, data, open_files=True)) == []
    assert Annotations(tmp_path / "out/clips.csv").about(videos / "a/3.mp4") == Known([(1, 3)], "=1+1", True)


def test_every_video_left_out_is_named_with_its_reason(videos, tmp_path):
    more = copies(videos, "more", 9)
    (videos / more[1]).rename(odd := videos / os.fsdecode(b"more/1\xe9.mp4"))
    more[1] = r"more/1\xe9.mp4"
    project = open_project(videos)
    for name in [*more, "dog/0.mp4"]:
        label(project, name)
    label(project, "dog/0.mp4", 1.5, by="b")
    label(project, "dog/1.mp4", verdict="none")
    label(project, "dog/2.mp4", verdict="skip")
    label(project, "saw/3.mp4", 1, 1.99)
    label(project, "saw/4.mp4", label="saw")
    project.store.suggest("saw/5.mp4", (1, 3, True))
    (videos / more[0]).unlink()
    odd.write_bytes(b"another file")
    result = run("export", videos, "-o", tmp_path / "out", "--min-clips", 2, "--jobs", 2, program="avel")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "1 disputed" in result.stdout
    left_out = read_rows(tmp_path / "out/left-out.csv")
    assert {row["video_id"]: row["reason"] for row in left_out} == {
        "dog/0.mp4": "disputed",
        "dog/1.mp4": "without an event",
        "dog/2.mp4": "skipped",
        "saw/3.mp4": "with under 1 s of event in a clip",
        "saw/4.mp4": "in a small class",
        "saw/5.mp4": "unlabelled",
        more[0]: "unusable",
        more[1]: "replaced",
    }
    assert left_out[0]["detail"] == "a: dog 1 to 3 s; b: dog 1.5 to 3 s"
    assert [row["video_id"] for row in read_rows(tmp_path / "out/clips.csv")] == more[2:]


def test_nothing_is_overwritten_and_a_stopped_export_carries_on(videos, tmp_path, monkeypatch):
    project, output, copy, made = open_project(videos), tmp_path / "out", VideoSource.copy_clip, []
    with pytest.raises(InputError, match=r"no video gives a clip \(6 unlabelled\)"):
        export(project, output)
    for name in project.folder.names:
        label(project, name)
    with pytest.raises(InputError, match="among the videos"):
        export(project, videos / "out")

    def fill_the_disk(video, file, *rest):
        made.append(video.path.stem)
        copy(video, videos / "dog/0.mp4/nowhere.mp4" if len(made) == 4 else file, *rest)

    monkeypatch.setattr(VideoSource, "copy_clip", fill_the_disk)
    with pytest.raises(BgmsepError, match="cannot write"):
        export(project, output)
    assert not output.exists()
    label(project, "dog/0.mp4", verdict="none")
    rows = export(project, output).rows
    assert "".join(made) == "0123345"
    expected = ["avel.toml", "clips.csv", "left-out.csv", *(f"videos/{row['sample_id']}.mp4" for row in rows)]
    assert (len(rows), visible_files(output)) == (5, expected)
    with pytest.raises(InputError, match="is not empty"):
        export(project, output)


@pytest.mark.parametrize("frames", [359, 360, 361])
def test_one_second_at_the_end_of_an_ntsc_video_is_kept(tmp_path, monkeypatch, frames):
    monkeypatch.setattr("tests.helpers.FPS", fps := Fraction(30_000, 1001))
    length_s, groups = float(frames / fps), {"x264-params": "keyint=60:scenecut=0"}
    source = make_media(tmp_path / "a.mp4", np.ones(11 * RATE) / 9, video_s=length_s, video_options=groups)
    project = open_project(source)
    label(project, "a.mp4", round(length_s - 1, 2), round(length_s, 2))
    (row,) = export(project, tmp_path / "out").rows
    assert row["event_duration"] == pytest.approx(1, abs=0.05)


def test_a_muted_track_is_exported_as_irrelevant(tmp_path):
    project = open_project(make_media(tmp_path / "a.mp4", np.zeros(4 * RATE), video_s=4))
    label(project, "a.mp4")
    assert export(project, tmp_path / "out").rows[0]["audio_irrelevant"] == 1


def test_what_is_left_of_a_cut_off_mp4_is_exported(tmp_path):
    project = open_project(source := cut_off_video(tmp_path / "a.mp4"))
    left_s = open_video(source).duration_s
    label(project, "a.mp4", left_s - 1, left_s)
    (row,) = export(project, tmp_path / "out").rows
    assert (left_s, row["event_duration"]) == (pytest.approx(3.5, abs=0.6), 1)
    assert stored_s(tmp_path / f"out/videos/{row['sample_id']}.mp4") == pytest.approx([left_s] * 2, abs=0.1)


def test_a_file_cut_short_lasts_as_long_as_what_is_left(tmp_path, rng):
    path = make_media(tmp_path / "a.mkv", rng.uniform(-1, 1, 20 * RATE), video_s=20)
    assert VideoSource.open(path).duration_s == pytest.approx(20, abs=0.05)
    os.truncate(path, path.stat().st_size // 2)
    assert VideoSource.open(path).duration_s == pytest.approx(10, abs=0.5)
