"""Settings, checkpoints, results, class maps and labels of version 0.1.0 still open, whole."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import torch

from avel.annotate.entries import Entry
from avel.annotate.store import Store
from avel.config import Config
from avel.evaluation.results import comparison, write_json
from avel.evaluation.scores import Results, Score
from avel.studies.class_map import ClassMap
from avel.training.checkpoints import Learner
from tests.helpers import assert_refused, run
from tests.released.contents import ENTRIES, SCORES, features, pattern

ENCODERS = {
    "audio": "log-mel", "audio_weights": "", "audio_layer": 0, "visual": "colours", "visual_weights": "",
    "recipe": "shorter-centre", "size": 32, "frames_per_second": 16, "draws": 4,
}  # fmt: skip
CLEANING = {"bank": "", "strength": 0.5}


def test_settings(released):
    assert asdict(Config.load(released / "avel.toml")) == {
        "path": released / "avel.toml",
        "data": {
            "kind": "csv", "annotations": str(released / "clips.csv"), "videos": str(released / "videos"),
            "music_free_audio": "", "features": "", "musical_classes": [], "note": "",
        },
        "encoders": ENCODERS,
        "cleaning": CLEANING,
        "training": {
            "models": ["aveln"], "seeds": 2, "supervision": "full", "epochs": 0, "batch_size": 0, "learning_rate": 0,
            "precision": "auto", "device": "auto",
        },
        "models": {"aveln": {"variant": "concatenation"}},
    }  # fmt: skip


def test_a_checkpoint_predicts_as_it_did(released, read_back):
    learner = Learner.load(released / "best.pt")
    assert asdict(learner.description) == {
        "model": "aveln", "options": {"variant": "concatenation"}, "shape": (2, 4, 3, 2), "weak": False, "seed": 1,
        "classes": ["dog", "saw"], "encoders": ENCODERS, "encoder_digests": ["a", "b"], "audio_methods": ("auto",),
        "cleaning": CLEANING,
    }  # fmt: skip
    for name, tensor in learner.snapshot().items():
        np.testing.assert_array_equal(tensor, pattern(name, tensor.shape))
    segments = learner(*map(torch.from_numpy, features()))["segments"].detach()
    np.testing.assert_allclose(segments, read_back["segments"], atol=1e-5)


def test_results_are_written_the_same(released):
    results = Results("test", 2, "full", "blind", ["synthetic"], [Score(*score) for score in SCORES])
    write_json(released / "new.json", comparison("eval", results).record)
    old, new = (json.loads((released / name).read_text("utf-8")) for name in ("results.json", "new.json"))
    assert new == old


def test_results_may_be_replaced_by_newer_ones(released):
    """The command gets past the check of what it would overwrite, and stops only at the missing dataset."""
    assert_refused(run("eval", "--json", "results.json", "--overwrite", cwd=released, program="avel"), "clips.csv")


def test_a_class_map(released):
    classes, path = ["dog", 'saw "é"'], released / "class-map.toml"
    both = SimpleNamespace(published="", dataset=SimpleNamespace(classes=classes))
    assert ClassMap.between(both, both, path) == ClassMap([(n, n) for n in classes], "", path.read_text("utf-8"))


def test_labels_are_read_and_added_to(released):
    store = Store(released / "avel-labels.sqlite")
    store.add("saw/2.mp4", "200-bb", Entry("Ann", "skip"), replacing=3)
    entries = [*ENTRIES, ("saw/2.mp4", "200-bb", ("Ann", "skip"))]
    assert store.entries_after(0) == [
        (video, fingerprint, Entry(*entry, revision=n)) for n, (video, fingerprint, entry) in enumerate(entries, 1)
    ]
    assert store.second_share() == 0.5
    with closing(sqlite3.connect(store.path)) as database:
        assert database.execute("SELECT * FROM suggestions").fetchall() == [("dog/1.mp4", 1, 4, 1)]
