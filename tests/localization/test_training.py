import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import csv
import json
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch

from avel.config import Config, template
from avel.data import cache
from avel.evaluation.scores import evaluate, mean_and_sem, paired_gain
from avel.evaluation.timeline import find_events
from avel.training import checkpoints, trainer
from avel.training.conditions import prepare
from avel.training.examples import clip_accuracy
from avel.training.experiment import Experiment
from bgmsep import Bank, InputError
from bgmsep.batch.manifest import Manifest
from bgmsep.support.files import digest
from tests import helpers

avel = partial(helpers.run, program="avel")
score = partial(evaluate, protocol="blind", split="test", say=lambda line: None)


def changed(config, section, **changes):
    return replace(config, **{section: replace(getattr(config, section), **changes)})


def scramble(folder, splits):
    """Give these splits other classes, boundaries and flags."""
    with (folder / "clips.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in (row for row in rows if row["split"] in splits):
        row.update(
            onset=0, offset=1.5, label="call" if row["label"] != "call" else "noise", haveBGM=1 - int(row["haveBGM"])
        )
    with (folder / "clips.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_accuracy_counts_background_like_any_class():
    labels = np.array([[2, 2, 0, 0, 0, 0, 2, 2, 2, 2], [1] * 10])
    predictions = np.array([[[2] * 10, [1] * 9 + [2]], [[0] * 10, [0] * 10]])
    assert clip_accuracy(predictions, labels).tolist() == [[60, 90], [40, 0]]
    assert mean_and_sem(clip_accuracy(predictions, labels)) == pytest.approx((47.5, 27.5))


def test_the_interval_is_paired_and_counts_sources_not_clips(rng):
    baseline, difference = rng.uniform(0, 100, (3, 400)), rng.normal(2, 10, 400)
    gain = paired_gain(baseline + difference, baseline, list(map(str, range(400))))
    half = 1.96 * difference.std() / 20
    assert gain == pytest.approx((difference.mean(), difference.mean() - half, difference.mean() + half), abs=0.06)
    repeated = paired_gain(np.tile(baseline + difference, 5), np.tile(baseline, 5), list(map(str, range(400))) * 5)
    assert repeated == pytest.approx(gain)
    assert paired_gain(baseline + 1, baseline, ["a", "b"] * 200) == (pytest.approx(1), None, None)


@pytest.mark.parametrize(("audio", "protocol"), [("cleaned", "blind"), ("template-nmf", "paper")])
def test_changing_test_labels_changes_no_cleaned_audio(config, folder, audio, protocol):
    def heard():
        shutil.rmtree(config.work, ignore_errors=True)
        condition = prepare(audio, Experiment(config).dataset, config, protocol)
        return {name: digest(part.path) for name, (part,) in condition.parts.items()}

    before = heard()
    scramble(folder, ("val", "test"))
    assert heard() == before
    scramble(folder, ("train",))
    assert heard() != before  # training labels make the bank, so this test can see a leak


def test_test_labels_do_not_choose_the_checkpoint(config, folder):
    def weights():
        shutil.rmtree(config.work / "runs", ignore_errors=True)
        experiment = Experiment(config)
        return checkpoints.read(experiment.train("aveln", prepare("original", experiment.dataset, config), 0))

    before = weights()
    scramble(folder, ("test",))
    after = weights()
    assert after["history"] == before["history"]
    torch.testing.assert_close(after["state"], before["state"], atol=0, rtol=0)


def test_a_resumed_run_equals_an_unbroken_one_and_keeps_its_best_epoch(config, monkeypatch):
    config = changed(config, "training", epochs=5, batch_size=4, models=["cpsp"])
    experiment = Experiment(config)
    condition = prepare("original", experiment.dataset, config)
    path = experiment.train("cpsp", condition, 0)
    unbroken, validation = checkpoints.read(path), experiment.examples("cpsp", condition, "val")
    best = trainer.predict(checkpoints.Learner.load(path), validation, config.training)
    assert np.mean(best == validation.segments) == max(unbroken["history"])

    path.unlink()
    epochs, run_epoch = [], trainer._run_epoch

    def interrupted(*arguments):
        epochs.append(len(epochs))
        if len(epochs) == 3:
            raise KeyboardInterrupt
        run_epoch(*arguments)

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer, "_run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        experiment.train("cpsp", condition, 0)
    resumed = checkpoints.read(experiment.train("cpsp", condition, 0))
    assert (len(epochs), resumed["history"]) == (6, unbroken["history"])
    torch.testing.assert_close(resumed["state"], unbroken["state"], atol=0, rtol=0)


def test_the_cache_is_shared_and_follows_content_settings_and_bank(config, folder, recordings):
    def features(config, audio, split="train"):
        experiment = Experiment(config)
        return experiment.examples("aveln", prepare(audio, experiment.dataset, config), split)

    original, cleaned, both = (features(config, audio) for audio in ("original", "cleaned", "both"))
    assert original.visual == cleaned.visual
    assert both.audio == [a + b for a, b in zip(original.audio, cleaned.audio, strict=True)]
    assert isinstance(cache.mapped(original.visual[0]), np.memmap)
    Bank.build(music=recordings / "music").save(folder / "my.bank")
    assert features(changed(config, "cleaning", bank=str(folder / "my.bank")), "cleaned").key != cleaned.key
    random = changed(config, "encoders", recipe="inception", draws=3)
    assert cache.mapped(features(random, "original").visual[0]).shape == (3, 10, 4, 48)
    assert features(random, "original", "test").visual == features(config, "original", "test").visual
    written = original.visual[2].stat().st_mtime_ns
    shutil.copy(folder / "videos/00001.mp4", folder / "videos/00000.mp4")
    assert features(config, "original").visual[:3] == [original.visual[1], *original.visual[1:3]]
    assert original.visual[2].stat().st_mtime_ns == written


def test_another_tools_folder_is_checked_for_leaks(config, folder):
    dataset = Experiment(config).dataset
    helpers.run("clean", "videos", "-o", "out", "--format", "wav", cwd=folder)
    assert prepare(str(folder / "out"), dataset, config).caveat == ""
    helpers.run("clean", "videos", "-o", "out", "--format", "wav", "--annotations", "clips.csv", cwd=folder)
    shutil.copytree(folder / "out", folder / "parent/out")
    for name in ("out", "parent"):
        with pytest.raises(InputError, match="cleaned with its labels"):
            prepare(str(folder / name), dataset, config)
    (folder / "out" / Manifest.NAME).unlink()
    assert prepare(str(folder / "out"), dataset, config).caveat.startswith("unverified")
    helpers.make_media(folder / "out/00019.wav", np.zeros(helpers.RATE), codec="pcm_s16le")
    with pytest.raises(InputError, match=r"lasts 1\.0 s"):
        prepare(str(folder / "out"), dataset, config)
    (folder / "out/00003.wav").unlink()
    with pytest.raises(InputError, match="no sound for the clip '00003'"):
        prepare(str(folder / "out"), dataset, config)


@pytest.mark.parametrize("supervision", ["full", "weak"])
def test_aves_published_features_train(tmp_path, rng, supervision):
    (tmp_path / "Annotations.txt").write_text("".join(f"{'AB'[n % 2]}&v{n}&good&2&7\n" for n in range(12)))
    audio = rng.normal(0, 0.1, (12, 10, 8))
    audio[::2, 2:7, 0] += 3
    audio[1::2, 2:7, 1] += 3
    arrays = {"audio_feature": audio, "visual_feature": rng.random((12, 10, 2, 2, 6))}
    arrays |= {"audio_feature_noisy": audio[:3] * 0, "visual_feature_noisy": rng.random((3, 10, 2, 2, 6))}
    arrays |= {"train_order": np.arange(4, 12), "val_order": np.arange(2), "test_order": np.arange(2, 4)}
    for name, array in arrays.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["order" if "order" in name else "avadataset"] = array
    settings = {"models": ["cpsp"], "seeds": 1, "epochs": 15, "batch_size": 2, "supervision": supervision}
    (tmp_path / "avel.toml").write_text(template(kind="ave", annotations=".", features=".", **settings))
    experiment = Experiment(Config.load(tmp_path / "avel.toml"))
    (result,) = score(experiment, ["original"]).scores
    assert result.accuracy >= (100 if supervision == "full" else 50)
    examples = experiment.examples("cpsp", prepare("original", experiment.dataset, experiment.config), "train")
    assert len(examples) == (8 if supervision == "full" else 11)
    np.testing.assert_allclose(
        next(examples.batches(1)).visual[0, :, 3], arrays["visual_feature"][4, :, 1, 1], atol=1e-3
    )
    with pytest.raises(InputError, match="cannot be cleaned"):
        score(experiment, ["cleaned"])


def test_lavish_runs_from_videos_to_a_prediction(config, folder):
    options = {"lavish": {"backbone": "swinv2_tiny_window8_256", "size": 32, "untrained": True}}
    experiment = Experiment(replace(changed(config, "training", models=["lavish"], seeds=1, epochs=1), models=options))
    condition = prepare("both", experiment.dataset, config)
    expected = experiment.predictions("lavish", condition, 0, "test")[0]
    events, *_ = find_events(experiment.dataset.split("test")[0].video, experiment.train("lavish", condition, 0))
    seconds = np.full(10, 3)
    for event in events:
        seconds[int(event.start_s) : round(event.end_s)] = experiment.dataset.classes.index(event.label)
    assert seconds.tolist() == expected.tolist()


def test_the_documented_plugin_trains(config, tmp_path, monkeypatch, request):
    from bgmsep.support import plugins

    page = (Path(__file__).parents[2] / "docs/avel-models.md").read_text(encoding="utf-8")
    (tmp_path / "my_package.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[avel.models]\nlinear = my_package:Linear")
    monkeypatch.syspath_prepend(tmp_path)
    plugins._declared.cache_clear()
    request.addfinalizer(plugins._declared.cache_clear)
    experiment = Experiment(changed(config, "training", models=["linear"], seeds=1, epochs=20))
    assert score(experiment, ["original"], split="train").scores[0].accuracy > 60


def test_the_commands(folder, mixture):
    result = avel("eval", "--audio", "cleaned", "--json", "out.json", "--protocol", "paper", cwd=folder)
    scores = {
        s["audio"]: s for s in json.loads((folder / "out.json").read_text())["scores"] if s["subset"] == "all clips"
    }
    assert list(scores) == ["original", "cleaned", "music-free"]
    assert scores["cleaned"]["gain"] == pytest.approx(
        np.mean(scores["cleaned"]["by_seed"]) - scores["original"]["accuracy"]
    )
    for words in (f"{scores['cleaned']['accuracy']:.1f} ± ", "the paper's protocol", "synthetic", "with music"):
        assert words in result.stdout
    assert sorted(path.name for path in folder.glob("avel-work/results/*/*")) == [
        "results.csv",
        "results.json",
        "results.png",
        "results.tex",
    ]

    helpers.make_media(folder / "long.mp4", np.tile(mixture, 3)[: 23 * helpers.RATE], video_s=23)
    events = json.loads(avel("predict", "long.mp4", "--json", cwd=folder).stdout)
    assert 20 < events[-1]["end_s"] <= 23
    assert (folder / "long.events.png").read_bytes().startswith(b"\x89PNG")
    helpers.assert_refused(
        avel("predict", "long.mp4", "--checkpoint", "out.json", "--overwrite", cwd=folder), "not an avel checkpoint"
    )
    helpers.assert_refused(avel("init", cwd=folder), "exists")
    (folder / "videos/00001.mp4").unlink()
    helpers.assert_refused(avel("check", cwd=folder), "'00001' has no video")
