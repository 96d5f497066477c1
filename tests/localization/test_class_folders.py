"""From class folders with no boundaries to a LaTeX table."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import shutil

import numpy as np
from click.testing import CliRunner

from avel.cli import cli
from avel.config import Config, template
from avel.data.loading import load_dataset
from avel.evaluation import latex
from avel.training.examples import Examples
from avel.training.experiment import Experiment
from bgmsep import InputError
from tests.localization.conftest import TINY


def avel(*words):
    result = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_class_folders_train_weakly_and_are_scored_by_clip(synthesised, tmp_path, monkeypatch):
    monkeypatch.setattr("avel.cli.datasets.template", lambda **own: template(**own | TINY | {"seeds": 1}))
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        (own := tmp_path / "mine" / ("=cat", "dog, big")[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(synthesised / f"videos/{number:05d}.mp4", own / f"{number // 2}.mp4")
    shutil.copy(synthesised / "videos/00009.mp4", "mine/loose.mp4")
    assert "left out 1 file" in avel("init", "--videos", "mine")
    config = Config.load(tmp_path / "avel.toml")
    assert load_dataset(config.data).classes == ["=cat", "dog, big"]
    assert "no problems" in avel("check")
    assert "with no boundaries" in avel("eval", "--audio", "original")
    assert "weak supervision" in next(tmp_path.rglob("results.tex")).read_text("utf-8")
    assert "unknown" in avel("study", "statistics")
    with pytest.raises(InputError, match="no event boundaries"):
        Experiment(config.with_training(supervision="full"))
    (tmp_path / "clips.csv").write_text("edited")
    avel("init", "--videos", "mine", "--overwrite")
    assert (tmp_path / "clips.csv").read_text() == "edited"


def test_without_boundaries_the_most_predicted_class_is_scored():
    examples = Examples([], [], np.array([1, 0, 0]), np.full((3, 4), 2), by_second=False)
    assert examples.accuracy(np.array([[[2, 2, 2, 1], [2, 2, 2, 2], [0, 1, 1, 2]]])).tolist() == [[100, 0, 0]]


def test_users_text_stays_text_in_latex():
    text = latex.table(["50% of\n\nit"], [[["a_b", r"\input{x}"], ["[1] & ~", "1 ± 2"]]])
    assert r"\caption{50\% of  it.}" in text
    assert r"a\_b & \textbackslash{}input\{x\} \\" in text
    assert r"{[}1{]} \& \textasciitilde{} & 1 $\pm$ 2 \\" in text
