import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import csv
from collections import Counter
from dataclasses import replace

import av
import numpy as np
import soundfile
import torch

import bgmsep
from avel.config import Config, Data, template
from avel.data import waveforms
from avel.data.checking import find_problems
from avel.data.dataset import Clip, Dataset
from avel.data.loading import load_dataset
from avel.data.recipes import apply_recipe
from avel.data.synthesis import synthesise
from avel.data.synthesis_plan import Material, plan_clips
from bgmsep import InputError
from bgmsep.media import read, read_frames
from tests.helpers import RATE, make_media
from tests.localization.stand_ins import PUBLISHED, needs_labels


@needs_labels
@pytest.mark.parametrize(
    ("kind", "sizes", "classes", "background", "first", "musical"),
    [("ave-pm", (17_698, 2606, 5031), 86, 14.4, "meowing", 19), ("ave", (3339, 402, 402), 28, 17.1, "Church bell", 8)],
)
def test_published_labels_load_to_the_published_counts(kind, sizes, classes, background, first, musical):
    dataset = load_dataset(Data(kind, str(PUBLISHED / kind), videos="nowhere"))
    assert tuple(len(dataset.split(split)) for split in ("train", "val", "test")) == sizes
    assert (len(dataset.classes), dataset.classes[0], len(dataset.musical)) == (classes, first, musical)
    assert 100 * np.mean(dataset.segment_labels(dataset.clips) == classes) == pytest.approx(background, abs=0.06)


@needs_labels
def test_ave_pm_keeps_the_split_files_ids_and_finds_clips_in_source_videos(tmp_path):
    (tmp_path / "v0200fg10000ca53p7rc77u5funijjg0.mp4").touch()
    dataset = load_dataset(Data("ave-pm", str(PUBLISHED / "ave-pm"), str(tmp_path)))
    with (PUBLISHED / "ave-pm/test.csv").open() as file:
        assert {c.name: str(c.label) for c in dataset.split("test")} == {
            r["sample_id"]: r["label"] for r in csv.DictReader(file)
        }
    clip = dataset.clips[0]
    assert (clip.video.parent, clip.is_cut, round(clip.start_s, 3)) == (tmp_path, True, 0.3)


def test_seconds_round_half_to_even_and_background_has_its_own_id():
    events = [(0.5, 2.5), (1.5, 3.5), (8.6, 10), None]
    dataset = Dataset(["a", "b"], [Clip("", "train", 0, event, "") for event in events])
    rows = ["".join(map(str, row)) for row in dataset.segment_labels(dataset.clips)]
    assert rows == ["0022222222", "2200222222", "2222222220", "2222222222"]


def test_without_a_split_column_each_class_is_divided_by_source(tmp_path):
    rows = [f"{n},0,5,{'ab'[n // 20]},v{n // 2}" for n in range(40)]
    (tmp_path / "clips.csv").write_text("\n".join(["sample_id,onset,offset,label,video_id", *rows]))
    dataset = load_dataset(Data(annotations=str(tmp_path / "clips.csv")))
    assert Counter(clip.split for clip in dataset.clips if clip.label == 1) == {"train": 14, "val": 2, "test": 4}
    assert len({(clip.source, clip.split) for clip in dataset.clips}) == 20


def test_check_names_each_problem(config, folder):
    assert list(find_problems(load_dataset(config.data), config.data, open_files=True)) == []
    (folder / "videos/00001.mp4").unlink()
    (folder / "videos/00002.mp4").write_text("no")
    (folder / "videos/00019.mp4").write_bytes((folder / "videos/00005.mp4").read_bytes())
    first = (folder / "clips.csv").read_text().splitlines()[1].split(",")
    with (folder / "clips.csv").open("a") as file:
        file.write(f"00000,2,45,dgo,{first[4]},test,{first[6]},,,,\n")
    found = "\n".join(find_problems(load_dataset(config.data), config.data, open_files=True))
    for words in (
        "'00001' has no video",
        "00002.mp4",
        "has 2 rows",
        "'dgo' has no training clip",
        "end at 45",
        "are the same file",
        "test and train",
    ):
        assert words in found


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 5", "seed = 5", "not a setting"),
        ("seeds = 5", 'seeds = "5"', "type int"),
        ("seeds = 5", "seeds = 0", "above 0"),
        ('recipe = "shorter-centre"', 'recipe = "centre"', "shorter-centre"),
        ("[training]", "[train]", "no section"),
        ("format = 1", "format = 2", "upgrade"),
        ("format = 1", "format", "TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, old, new, message):
    (tmp_path / "avel.toml").write_text(template().replace(old, new))
    with pytest.raises(InputError, match=message):
        Config.load(tmp_path / "avel.toml")


def test_a_synthetic_clip_is_what_its_row_says(config, folder):
    with (folder / "clips.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows[:8]:
        video, (onset, offset) = folder / f"videos/{row['sample_id']}.mp4", (float(row["onset"]), float(row["offset"]))
        clean, span = (
            soundfile.read(folder / f"music-free/{row['sample_id']}.flac")[0],
            slice(int(onset * RATE), int(offset * RATE)),
        )
        level_db = bgmsep.sdr(read(video)[0][0, span], clean[span])
        assert level_db == pytest.approx(float(row["level_db"]), abs=3) if row["haveBGM"] == "1" else level_db > 8
        frames = read_frames(video, np.arange(10) + 0.5, 64)
        assert frames.shape[1] > frames.shape[2]
        seen = frames.std(2, ddof=1).max((1, 2)) > 10
        heard = clean.reshape(10, -1)[:, int(0.3 * RATE) : int(0.7 * RATE)].std(1) > 0.01 * clean[span].std()
        inside = (np.arange(10) + 0.5 > onset + 0.2) & (np.arange(10) + 0.5 < offset - 0.2)
        outside = (np.arange(10) + 0.5 < onset - 0.25) | (np.arange(10) + 0.5 > offset + 0.25)
        assert seen[inside].all()
        assert not (seen & heard)[outside].any()


def planned(material, count, rng):
    return plan_clips(material, count, lambda path: True, rng)


def test_a_plan_has_ave_pms_shape_and_only_trends_cross_splits(tmp_path, rng):
    sizes = {"events/a": 9, "events/b": 9, "instruments/c": 9, "instruments/d": 9, "music": 30, "songs": 30}
    for name, count in sizes.items():
        (tmp_path / name).mkdir(parents=True)
        for number in range(count):
            (tmp_path / name / f"{number}.wav").touch()
    plans = planned(Material(*(tmp_path / name for name in Material._fields[:4])), 3000, rng)
    mixed, lengths = [plan for plan in plans if plan.music], np.diff([plan.event for plan in plans])
    shares = [
        len(mixed) / len(plans),
        np.mean([plan.is_musical for plan in plans]),
        np.mean([bool(plan.music) for plan in plans if plan.is_musical]),
        np.mean([plan.music.is_sung for plan in mixed]),
    ]
    assert shares == pytest.approx([0.54, 0.39, 0.26, 0.5], abs=0.005)
    assert (lengths.mean(), np.mean(lengths == 10)) == pytest.approx((8.56, 0.61), rel=0.04)
    assert {(plan.label, plan.figure) for plan in plans} == {("a", 0), ("b", 0), ("c", 1), ("d", 1)}
    own = {(plan.recording, plan.split) for plan in plans}
    own |= {(plan.music.track, plan.split) for plan in mixed if not plan.music.is_trend}
    assert len(own) == len({path for path, _ in own})
    trends = Counter(plan.music.track for plan in mixed if plan.music.is_trend)
    assert not trends.keys() & {path for path, _ in own}
    assert trends.total() / len(mixed) == pytest.approx(0.5, abs=0.04)
    assert max(trends.values()) > 2 * min(trends.values())
    assert len({(plan.music.track, plan.split) for plan in mixed if plan.music.is_trend}) == 3 * len(trends)


def test_a_plan_follows_the_folders_splits(recordings, tmp_path, rng):
    for name in ("train/a/1", "train/a/2", "train/b/1", "train/b/2", "test/a/3", "novel/c/4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.wav").touch()
    origins = {
        (plan.recording.parts[-3], plan.split) for plan in planned(Material(tmp_path, recordings / "music"), 50, rng)
    }
    assert origins == {("train", "train"), ("train", "val"), ("test", "test")}


def test_class_folders_of_videos_keep_their_frames_and_silent_ones_are_skipped(recordings, tmp_path, event):
    for name in ("a/1", "a/2", "a/3", "b/1", "b/4", "b/5"):
        (tmp_path / "events" / name).parent.mkdir(parents=True, exist_ok=True)
        make_media(tmp_path / f"events/{name}.mp4", event[:RATE], video_s=1)
    make_media(tmp_path / "events/b/2.mp4", 0 * event[:RATE], video_s=1)
    with av.open(tmp_path / "events/b/3.mp4", "w") as file:
        stream = file.add_stream("libx264", 10, width=32, height=32)
        file.mux([*stream.encode(av.VideoFrame(32, 32, "yuv420p")), *stream.encode(None)])
    skipped = synthesise(
        tmp_path / "events", recordings / "music", tmp_path, clips=10, portrait=False, seed=0, progress=lambda: None
    )
    assert sorted(path.name for path in skipped) == ["2.mp4", "3.mp4"]
    clip = load_dataset(Config.load(tmp_path / "avel.toml").data).clips[0]
    frame = read_frames(clip.video, np.array([np.mean(clip.event)]), 144)
    assert frame.shape == (1, 144, 256, 3)
    assert frame.max() < 35  # the source is dark grey, and no drawn scene is


def test_frames_are_upright_and_short_clips_are_padded(tmp_path, event):
    with av.open(tmp_path / "in.mp4", "w") as file:
        stream = file.add_stream("libx264", 10, width=64, height=32)
        stream.set_display_rotation(-90)  # as a phone held upright writes
        for number in range(30):
            pixels = np.zeros((32, 64, 3), np.uint8)
            pixels[:, :16] = 100 + 5 * number  # the stored left edge is the top
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode(None))
    frames = read_frames(tmp_path / "in.mp4", np.array([0.05, 1.0, 2.55, 9.5]), 999)
    assert frames.shape == (4, 64, 32, 3)
    assert frames[:, :12].mean((1, 2, 3)).tolist() == pytest.approx([100, 150, 225, 245], abs=3)
    assert frames[:, 20:].max() < 10
    (window,) = waveforms.read_windows(make_media(tmp_path / "short.mp4", event[: 3 * RATE], video_s=5))
    assert (len(window), window[: 3 * 16000].any(), window[int(3.1 * 16000) :].any()) == (160_000, True, False)


def test_the_five_recipes(rng):
    ramp = np.tile(np.linspace(1, 255, 160).round().astype(np.uint8)[:, None, None], (2, 1, 90, 3))  # dark at the top
    column = {
        name: apply_recipe(ramp, name, 45, rng)[0, 0].float() for name in ("original", "shorter-centre", "longer")
    }
    assert column["original"][[0, -1], 22].tolist() == pytest.approx([3, 253], abs=3)
    assert column["shorter-centre"][[0, -1], 22].tolist() == pytest.approx([57, 197], abs=4)
    assert (column["longer"][22] > 0).tolist() == [False] * 10 + [True] * 25 + [False] * 10  # still 9:16
    for name in ("shorter-random", "inception"):
        draws = [apply_recipe(ramp, name, 45, rng) for _ in range(8)]
        assert all(draw.shape == (2, 3, 45, 45) and torch.equal(draw[0], draw[1]) for draw in draws)
        assert len({draw[0, 0, 0, 0].item() for draw in draws}) > 4


def test_a_musical_class_must_exist(config):
    assert load_dataset(replace(config.data, musical_classes=["engine"])).musical == {1}
    with pytest.raises(InputError, match="spelling"):
        load_dataset(replace(config.data, musical_classes=["flute"]))
