"""No label leaks through a bank, no cache goes stale, and nothing private is passed on."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from dataclasses import asdict, replace

import torch

import bgmsep
from avel.config import Cleaning, Config, without_folders
from avel.data.loading import load_dataset
from avel.data.synthesis import synthesise
from avel.evaluation.scores import evaluate
from avel.evaluation.timeline import find_events
from avel.training import checkpoints, extraction
from avel.training.conditions import prepare
from avel.training.experiment import Experiment
from avel.training.label_leaks import check_bank
from bgmsep import Bank, Excerpt, InputError, MediaError
from tests.helpers import assert_refused, run


def with_bank(folder):
    path = folder / "avel.toml"
    path.write_text(path.read_text().replace('bank = ""', 'bank = "my.bank"'))
    return Config.load(path)


def build_bank(folder, table="clips.csv", events="videos"):
    assert run("bank", "build", "--events", events, "--annotations", table, "-o", "my.bank", cwd=folder).returncode == 0


@pytest.mark.parametrize(("events", "has_file_hashes"), [("videos", True), ("videos", False), ("music-free", False)])
def test_a_bank_built_without_splits_is_refused(folder, events, has_file_hashes):
    (folder / "unsplit.csv").write_text((folder / "clips.csv").read_text().replace("split", "fold", 1))
    build_bank(folder, "unsplit.csv", events)
    if not has_file_hashes:
        with closing(sqlite3.connect(folder / "my.bank")) as connection:
            connection.execute("DROP TABLE excerpts")
    config = with_bank(folder)
    with pytest.raises(InputError, match=r"my\.bank learned from the (val|test) clip"):
        prepare("cleaned", load_dataset(config.data), config)


def test_any_part_of_a_test_clip_is_known_under_any_name(folder):
    config = with_bank(folder)
    dataset = load_dataset(config.data)
    clip = dataset.split("test")[-1]
    Bank.build(events={"x": Excerpt(shutil.copy(clip.video, folder / "other.mp4"), 4.1, 6.3)}).save(folder / "my.bank")
    with pytest.raises(InputError, match=f"test clip '{clip.name}'"):
        check_bank(dataset, config)
    assert_refused(run("eval", program="avel", cwd=folder), "learned from the test clip")


def test_a_new_revision_of_the_algorithm_is_cleaned_and_trained_again(config, monkeypatch):
    def made():
        experiment = Experiment(config)
        condition = prepare("blind", experiment.dataset, config)
        return {part.path for (part,) in condition.parts.values()} | {experiment.train("aveln", condition, 0)}

    before = made()
    assert made() == before
    monkeypatch.setattr(bgmsep, "ALGORITHM_REVISION", bgmsep.ALGORITHM_REVISION + 1)
    assert not made() & before


def test_a_video_replaced_while_it_is_encoded_is_not_cached_as_the_old_one(config, folder, monkeypatch):
    read_clip_frames, video = extraction.read_clip_frames, folder / "videos/00000.mp4"

    def replace_then_read(settings, part):
        shutil.copy(folder / "videos/00001.mp4", video)
        return read_clip_frames(settings, part)

    monkeypatch.setattr(extraction, "read_clip_frames", replace_then_read)
    with pytest.raises(MediaError, match="changed while"):
        extraction.Extractor(config.encoders, config.work, torch.device("cpu")).visual(
            [extraction.Part(video)], training=False
        )
    assert not list(config.work.rglob("*.npy"))


def test_a_checkpoint_holds_no_folder_and_still_finds_its_bank(folder, tmp_path):
    build_bank(folder)
    config = with_bank(folder)
    experiment = Experiment(config)
    path = experiment.train("aveln", prepare("template-nmf", experiment.dataset, config), 0)
    assert os.fsencode(tmp_path) not in path.read_bytes()
    video = folder / "videos/00019.mp4"
    expected = find_events(video, path)

    (tmp_path / "sent").mkdir()
    sent = path.with_name("best.pt").rename(tmp_path / "sent/best.pt")
    assert find_events(video, sent, config) == expected
    with pytest.raises(InputError, match=r"needs my\.bank; put that file beside it"):
        find_events(video, sent)
    stored = checkpoints.read(sent)
    stored["description"]["cleaning"] = asdict(Cleaning(bank=str(folder / "my.bank")))  # as first released
    torch.save(stored, tmp_path / "old.pt")
    assert find_events(video, tmp_path / "old.pt") == expected
    (folder / "my.bank").rename(tmp_path / "sent/my.bank")
    assert find_events(video, sent) == expected


@pytest.mark.parametrize(
    ("value", "kept"),
    [("/home/me/w.pt", "w.pt"), ("hf:/home/me/model", "hf:model"), ("hf:openai/tiny", "hf:openai/tiny")],
)
def test_only_absolute_paths_lose_their_folders(value, kept):
    assert without_folders(value) == kept


def test_results_name_no_absolute_folder(config, folder):
    config = replace(config, data=replace(config.data, music_free_audio="")).with_training(seeds=1)
    audios = [str(shutil.copytree(folder / "music-free", folder / tool / "out")) for tool in "ab"]
    results = evaluate(Experiment(config), audios, protocol="blind", split="val", say=lambda line: None)
    assert list(dict.fromkeys(score.audio for score in results.scores)) == ["original", "out/", "out/ (2)"]
    assert str(folder) not in repr(results)


@pytest.mark.usefixtures("usual_umask")
def test_what_is_stored_of_private_videos_is_private(config, folder):
    for video in folder.glob("videos/*"):
        video.chmod(0o600)
    experiment = Experiment(config.with_training(seeds=1))
    experiment.accuracy("aveln", prepare("original", experiment.dataset, config), "test")
    stored = [path for path in config.work.rglob("*") if path.is_file()]
    assert {path.suffix for path in stored} == {".npy", ".pt", ".sqlite"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600}


def test_results_replace_no_other_kind_of_file(folder):
    before = (folder / "clips.csv").read_bytes()
    assert_refused(run("eval", "--json", "clips.csv", "--overwrite", program="avel", cwd=folder), "not replaced")
    assert (folder / "clips.csv").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_class_folder_that_is_not_utf8_is_refused_before_any_clip_is_made(recordings, tmp_path):
    events = shutil.copytree(recordings / "events", tmp_path / "events")
    (events / "call").rename(events / os.fsdecode(b"caf\xe9"))
    with pytest.raises(InputError, match="not UTF-8"):
        synthesise(events, recordings / "music", tmp_path / "out", clips=10, portrait=True, seed=0, progress=print)
    assert not (tmp_path / "out").exists()
