"""What `--audio cleaned` learns from, and what it cleans each clip with."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

from dataclasses import replace

import numpy as np
import soundfile

from avel.config import Cleaning
from avel.data.dataset import Clip, Dataset
from avel.data.loading import load_dataset
from avel.training import banks
from avel.training.banks import Banks, Recipe
from avel.training.conditions import prepare
from bgmsep import Bank, si_sdr
from bgmsep.media import read
from bgmsep.support import digest
from bgmsep.synthetic import scene
from tests.helpers import RATE


@pytest.fixture
def taught_by(monkeypatch):
    """The files of each call of `learn_bank`, which finds no track."""
    calls = []
    monkeypatch.setattr(banks, "learn_bank", lambda videos, **options: calls.append(set(videos)))
    return calls


def test_no_clip_is_cleaned_with_what_its_own_source_taught(config, taught_by):
    dataset = replace(load_dataset(config.data), musical=frozenset({0}))
    assigned = Banks(dataset, config, "cpu", Recipe(templates=True, tracks_from="training")).assign()
    assert sorted(clip.name for clips in assigned.values() for clip in clips) == [clip.name for clip in dataset.clips]
    assert taught_by[0] == {clip.video for clip in dataset.split("train") if clip.has_music and clip.label}
    for (bank, clips), for_tracks in zip(assigned.items(), taught_by, strict=True):
        for_templates = {file for file, _, _ in Bank.load(bank).learned_excerpts()}
        teachers = [clip for clip in dataset.clips if clip.video in for_tracks or digest(clip.video) in for_templates]
        assert {clip.split for clip in teachers} == {"train"}
        assert not {clip.source for clip in teachers} & {clip.source for clip in clips}


def test_tracks_come_from_held_out_clips_only_on_request_and_the_note_says_so(config, taught_by):
    dataset = load_dataset(config.data)
    everything = Banks(dataset, config, "cpu", Recipe(tracks_from="all"))
    assert len(everything.assign()) == 1
    assert taught_by == [{clip.video for clip in dataset.clips}]
    assert "all clips, the scored ones too" in everything.note()
    assert "training clips only" in Banks(dataset, config, "cpu", Recipe(tracks_from="training")).note()


def test_a_bank_of_tracks_gets_templates_and_is_left_as_it_is(config, folder, recordings, taught_by):
    Bank.build(music=recordings / "music/0.wav").save(given := folder / "my.bank")
    before, config = given.read_bytes(), replace(config, cleaning=Cleaning(str(given)))
    dataset = load_dataset(config.data)
    condition = prepare("template-nmf", dataset, config)
    bank = Bank.load(condition.bank)
    assert (len(bank.tracks), bool(bank.labels), given.read_bytes()) == (1, True, before)
    assert "cleaning.bank" in condition.caveat
    assert prepare("blind", replace(dataset, clips=dataset.clips[:1]), config).bank == ""


def test_a_track_that_training_clips_share_is_cancelled_in_a_test_clip(config, tmp_path):
    music, clips = scene.music(6, seed=1), []
    for number in range(6):
        event = scene.event(6, seed=number)
        soundfile.write(path := tmp_path / f"{number}.wav", event + music, RATE, "FLOAT")
        clips.append(Clip(str(number), "train" if number < 5 else "test", 0, (0, 6), str(number), True, path))

    def quality(audio):
        (part,) = prepare(audio, Dataset(["a"], clips), config).parts["5"]
        return np.mean(si_sdr(read(part.path)[0][0], event))

    assert quality("cleaned") > quality("blind") + 1  # the bank gets only part of the track
