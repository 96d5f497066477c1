import pytest

pytest.importorskip("timm", reason="needs the avel extra")

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from hypothesis import given, strategies as st

from avel.config import Config, template
from avel.data.dataset import SPLITS, Clip, Dataset
from avel.studies import cross_mode, dataset_statistics, paper, spatial
from avel.studies.class_map import ClassMap
from avel.studies.matching import Matched, match
from avel.studies.object_detector import Boxes, Detector
from avel.studies.selection import Selection
from bgmsep import InputError
from tests.localization.stand_ins import PUBLISHED, needs_labels, save_detector

ROWS = st.lists(st.tuples(st.integers(0, 2), st.sampled_from(SPLITS), st.integers(0, 15)), max_size=40)


def dataset_of(rows, side):
    certain = [(label, split, f"{side}{label}{split}") for label in range(3) for split in SPLITS]
    clips = [Clip(f"{n}", split, label, (0, 5), str(source)) for n, (label, split, source) in enumerate(rows + certain)]
    return Dataset([f"{side}{label}" for label in range(3)], clips, frozenset({2}))


@given(ROWS, ROWS)
def test_matched_subsets_are_equal_in_every_class_and_split_and_share_no_source(left, right):
    datasets = [dataset_of(left, "a"), dataset_of(right, "b")]
    (first, second), _ = match(datasets, [("a2", "b0"), ("a0", "b1")])
    assert (first.classes, second.classes, first.musical, second.musical) == (["a2", "a0"], ["b0", "b1"], {0}, set())
    assert Counter((c.label, c.split) for c in first.clips) == Counter((c.label, c.split) for c in second.clips)
    placed = {(clip.source, clip.split) for clip in first.clips + second.clips}
    assert len(placed) == len({source for source, _ in placed})
    for whole, subset in zip(datasets, (first, second), strict=True):
        for clip in subset.clips:
            own = whole.clips[int(clip.name)]
            assert (subset.classes[clip.label], clip.split) == (whole.classes[own.label], own.split)


@needs_labels
def test_the_published_labels_give_the_documented_subsets(tmp_path):
    sides = []
    for kind in ("ave", "ave-pm"):
        (tmp_path / f"{kind}.toml").write_text(template(kind=kind, annotations=str(PUBLISHED / kind)))
        sides.append(Selection.load(Config.load(tmp_path / f"{kind}.toml")))
    matched = Matched.of(*sides, None)
    assert "inferred" in matched.notes[0]
    landscape = [name for name, _ in matched.class_map.pairs]
    assert sum(sides[0].whole.classes[clip.label] in landscape for clip in sides[0].whole.clips) == 1536
    for side in matched.sides.values():
        assert [len(side.dataset.split(split)) for split in SPLITS] == [1202, 131, 148]
    summary = dataset_statistics.run(sides[1]).record["summary"]
    assert summary["class_mean_music_percent"] == pytest.approx(paper.STATISTICS["class_mean_music_percent"], abs=0.005)
    with pytest.raises(InputError, match="first"):
        Matched.of(*sides[::-1], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[classes]\ncall = "call"\nnoise = "engin"', "nearest is 'engine'"),
        ('[classes]\ncall = "call"\nnoise = "call"', "twice"),
        ('[classes]\ncall = "call"', "two or more"),
        ('call = "call"\nnoise = "noise"', r"under \[classes\]"),
        ("call,call", "TOML"),
    ],
)
def test_a_bad_class_map_is_named(config, folder, text, message):
    (folder / "map.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        ClassMap.between(Selection.load(config), Selection.load(config), folder / "map.toml")


def test_written_subsets_and_maps_read_back_and_another_list_is_refused(config, folder):
    table = folder / "clips.csv"
    table.write_text(table.read_text().replace(",call,", ',"=$\\é ""call""",'), "utf-8")
    whole = Selection.load(config)
    matched = Matched.of(whole, whole, None)
    matched.write(folder / "out")
    text = (folder / "out/classes.toml").read_text("utf-8")
    (folder / "out/classes.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert Matched.of(whole, whole, folder / "out/classes.toml").sides == matched.sides
    assert Selection.load(config, folder / "out/portrait.csv").dataset == matched.sides["portrait"].dataset
    assert "'=$" in (folder / "out/portrait.csv").read_text("utf-8")
    assert "results.png" in dataset_statistics.run(whole).write(
        folder / "census"
    )  # the name is not read as mathematics
    for row, message in (("99,noise,train", "lacks"), ("2,noise,test", "disagrees"), ("2,engine,train", "disagrees")):
        (folder / "list.csv").write_text(f"sample_id,label,split\n{row}")
        with pytest.raises(InputError, match=message):
            Selection.load(config, folder / "list.csv")


def test_crossings_set_each_score_against_the_right_one():
    means = dict(zip(paper.CROSSINGS, ([70, 74], [50, 52], [60, 60], [80, 84]), strict=True))
    accuracy = {key: np.repeat(np.array(seeds, float)[:, None], 6, 1) for key, seeds in means.items()}
    sources = dict.fromkeys(("landscape", "portrait"), tuple("abcdef"))
    own, across, back, _ = cross_mode.score("m", accuracy, sources)
    assert (own.accuracy, own.sem, own.drop, own.gain) == (72, pytest.approx(2), None, None)
    assert (across.drop, across.drop_sem, across.average, across.gain) == pytest.approx((-21, 1, 61.5, -31))
    assert (back.drop, back.average, back.gain, back.gain_low) == pytest.approx((-22, 71, -12, -12))


def test_cross_mode_follows_the_map_and_refuses_unlike_settings(config, folder):
    whole = Selection.load(config.with_training(seeds=1, epochs=20, batch_size=4))
    (folder / "map.toml").write_text('[classes]\ncall = "engine"\nengine = "call"')
    same, swapped = (
        cross_mode.run(Matched.of(whole, whole, path), split="train", say=len).record["scores"]
        for path in (None, folder / "map.toml")
    )
    assert [row["drop"] for row in same] == pytest.approx([None, 0, 0, None])
    assert swapped[1]["drop"] < -25
    assert {row["paper"] for row in same} == {None}
    other = replace(whole, config=replace(whole.config, encoders=replace(config.encoders, size=64)))
    with pytest.raises(InputError, match=r"encoders\.size differs"):
        cross_mode.run(Matched.of(whole, other, None), split="val", say=len)


def test_the_papers_accuracies_give_the_drops_that_its_prose_reports():
    sources, crossings = dict.fromkeys(("landscape", "portrait"), ("a",)), []
    for model in ("aveln", "cpsp", "cmbs", "lavish"):
        accuracy = {key: np.full((1, 1), paper.TABLE_2[model, key]) for key in paper.CROSSINGS}
        crossings += map(cross_mode._with_paper, cross_mode.score(model, accuracy, sources))
    assert [crossing.accuracy for crossing in crossings] == [crossing.paper for crossing in crossings]
    for mode, largest in (("landscape", (-21.77, "lavish")), ("portrait", (-25.40, "cmbs"))):  # it rounds to 25.41
        assert min((round(c.drop, 2), c.model) for c in crossings if c.train == mode != c.test) == largest
    for own in (c for c in crossings if c.train == c.test == "portrait" and c.model != "lavish"):
        assert own.paper == paper.TABLE_3[own.model, "original"] == paper.TABLE_4[own.model, "original"]


def boxes_of(*rows):
    table = np.array(rows, float).reshape(-1, 5)
    return Boxes(table[:, 0].astype(int), np.ones(len(table)), np.zeros(len(table), int), table[:, 1:])


def test_the_heat_map_is_the_share_of_frames_covered():
    low = boxes_of((0, 0, 0.5, 0.4, 1), (0, 0.2, 0.5, 0.4, 1), (1, 0, 0.5, 0.4, 1))  # overlaps count once
    heat, measures = spatial.measure([low, boxes_of()], [0.5, 0.5], frames=2)
    assert (heat[75, 30], heat[25, 30], heat[75, 50]) == (0.5, 0, 0)
    expected = {"frames_with_objects": 50, "cover": 10, "centre_x": 20, "centre_y": 75}
    expected |= {"spread_x": 40 / 12**0.5, "spread_y": 50 / 12**0.5, "lower_half": 100, "in_centre_crop": 50}
    assert measures == pytest.approx(expected, abs=0.01)
    assert spatial.measure([low], [2], frames=2)[1]["in_centre_crop"] == pytest.approx(37.5)
    assert spatial.measure([boxes_of()], [1], frames=1)[1]["centre_x"] is None


def test_boxes_are_cached_clip_by_clip_and_filtered_afterwards(config, folder, monkeypatch):
    save_detector(folder / "detector", shortest_edge=800, longest_edge=1333)
    calls, detect = [], Detector._detect

    def stopping(self, frames):
        calls.append(frames.shape)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return detect(self, frames)

    def survey(size=32, name="detector", **changes):
        detector = Detector(str(folder / name), frames=2, size=size, device=torch.device("cpu"))
        options = {"most_clips": 4, "threshold": 0.9, "objects": (), "samples": 1} | changes
        return spatial.run([Selection.load(config)], detector, **options)

    monkeypatch.setattr(Detector, "_detect", stopping)
    with pytest.raises(KeyboardInterrupt):
        survey()
    (row,) = survey().record["datasets"]
    assert (len(calls), row["frames"], row["aspect"]) == (5, 8, 9 / 16)
    assert (row["cover"], row["centre_x"], row["centre_y"]) == pytest.approx((20, 50, 75), abs=0.01)
    for nothing in (survey(objects=["Cat"]), survey(threshold=0.999)):
        assert nothing.record["datasets"][0]["cover"] == 0
    assert "results.png" in nothing.write(folder / "out")
    assert len(calls) == 5
    survey(size=64)
    assert len(calls) == 9
    with pytest.raises(InputError, match="knows no 'dog'; use one of cat, person"):
        survey(objects=["dog"])
    with pytest.raises(InputError, match="cannot load the weights"):
        survey(name="videos")


def test_statistics_count_what_is_known_and_say_what_is_not(tmp_path):
    rows = ["1,0,2,a,1", "2,1.4,4.4,a,1", "3,0,10,a,1", "4,0,0.5,a,0", "5,0,4.5,b,0", "6,,,b,"]
    (tmp_path / "clips.csv").write_text("\n".join(["sample_id,onset,offset,label,haveBGM", *rows]))
    (tmp_path / "avel.toml").write_text(template())
    record = dataset_statistics.run(Selection.load(Config.load(tmp_path / "avel.toml"))).record
    keys = "mean_event_s", "music_percent", "class_mean_music_percent", "portrait_9_16_percent"
    assert [record["summary"][key] for key in keys] == [4, 60, 37.5, None]
    assert [row["clips"] for row in record["durations"]] == [1, 1, 1, 0, 1, 0, 0, 0, 0, 1]
    assert (record["paper"], record["aspects"]) == ({}, [])
    assert "need the videos" in record["notes"][0]
    assert "1 clips have no haveBGM" in record["notes"][1]
    aspects = dataset_statistics.count_aspects([(720, 1280), (544, 960), (1920, 1080), (100, 10)])
    assert [(row["aspect"], row["percent"]) for row in aspects] == [("9:16", 50), ("16:9", 25), ("other", 25)]


def test_a_study_of_frames_needs_the_videos(config, folder):
    (folder / "videos/00003.mp4").unlink()
    with pytest.raises(InputError, match="'00003', have no video"):
        spatial._chosen(Selection.load(config), None)
