"""Every command of docs/paper.md runs, on stand-ins with the same names."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import csv
import json
import shutil
from contextlib import chdir

from click.testing import CliRunner

from avel.cli import cli
from avel.config import RECIPES, template
from avel.studies import paper
from avel.training import trainer
from bgmsep import InputError
from tests.localization import stand_ins
from tests.localization.conftest import TINY
from tests.manual import commands

COMMANDS = commands("docs/paper.md")
QUICK = TINY | {"seeds": 1, "epochs": 1, "draws": 2}


def avel(root, *words):
    """What it printed, and the folder that it wrote."""
    with chdir(root):
        printed = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert printed.exit_code == 0, printed.output
    return printed.stdout, root / printed.stdout.split()[-1]


@pytest.fixture(scope="module")
def root(tmp_path_factory, recordings, synthesised):
    root = tmp_path_factory.mktemp("page") / "work"
    stand_ins.save_ave(root / "ave", synthesised / "videos", **QUICK)
    stand_ins.save_ave_pm(root / "ave-pm", synthesised / "videos", **QUICK)
    stand_ins.save_detector(root / "facebook/detr-resnet-50", height=32, width=32)
    shutil.copytree(recordings / "events", root / "ucf101")
    shutil.copytree(recordings / "music", root / "corpus/music")
    shutil.copytree(synthesised, root / "corpus-ave")
    return root


@pytest.fixture(scope="module")
def studies(root):
    """Each study's text and JSON, by its name and whether it ran on the paper's datasets."""
    found = {}
    for program, *words in COMMANDS:
        assert program == "avel"
        if words[0] == "synth":
            avel(root, *words, "--clips", "10")
            (root / words[words.index("-o") + 1] / "avel.toml").write_text(template(**QUICK))
            continue
        text, folder = avel(root, *words)
        if words[1] != "subsets":
            found[words[1], "ave-pm/avel.toml" in words] = (
                text,
                json.loads((folder / "results.json").read_text()),
                folder,
            )
    return found


def test_each_study_writes_a_table_and_a_figure_and_quotes_the_paper_only_on_its_data(studies):
    assert {name for name, _ in studies} == set(cli.commands["study"].commands) - {"subsets"}
    for (name, is_published), (text, record, folder) in studies.items():
        assert (record["format"], record["study"]) == (1, name)
        assert ("paper's" in text) == is_published
        assert (folder / "results.png").read_bytes().startswith(b"\x89PNG")
        with (folder / "results.csv").open(encoding="utf-8") as file:
            assert {row["notes"] for row in csv.DictReader(file)} == {"; ".join(record["notes"])}


def test_datasets_named_in_the_wrong_order_are_refused(root, studies):
    with pytest.raises(InputError, match=r"name landscape/avel\.toml first"):
        avel(root, "study", "cross-mode", "portrait/avel.toml", "landscape/avel.toml")


def test_the_tables_have_the_papers_columns(studies):
    def overall(name, is_published):
        return [row for row in studies[name, is_published][1]["scores"] if row["subset"] == "all clips"]

    assert [row["audio"] for row in overall("removal", False)] == [*paper.REMOVALS, "music-free"]
    assert [len(row["by_seed"]) for row in overall("removal", False)] == [2] * 5
    assert [row["paper"] for row in overall("removal", True)] == [71.29, 73.79, 75.43, 72.86]
    assert tuple(row["recipe"] for row in overall("recipes", False)) == RECIPES
    assert [row["paper"] for row in overall("recipes", True)] == [71.29, 74.02, 72.89, 73.24, 74.98]
    crossing = studies["cross-mode", True][1]["scores"][2]
    assert [crossing[key] for key in ("train", "test", "paper", "paper_mean")] == [
        "portrait",
        "landscape",
        59.65,
        57.47,
    ]
    assert [row["aspect"] for row in studies["spatial", False][1]["datasets"]] == [16 / 9, 9 / 16]
    assert studies["statistics", True][1]["summary"]["portrait_9_16_percent"] == 100


def test_the_studies_share_their_runs_and_say_when_the_experiment_is_another(root, studies, monkeypatch):
    assert "own choice of 12 clips in 10 classes" in studies["recipes", True][0]
    text, _ = avel(root, "study", "removal", "-c", "ave-pm/avel.toml", "--protocol", "paper", "--split", "val")
    assert "a different experiment" in text
    assert "scores the val split" in text

    runs = list((root / "portrait/avel-work/runs").iterdir())
    assert len(runs) == len(RECIPES)  # cross-mode's is one of them
    monkeypatch.delattr(trainer, "train")
    words = "study", "recipes", "-c", "portrait/avel.toml", "--subset", "matched/portrait.csv", "-o", "again"
    assert json.loads((avel(root, *words)[1] / "results.json").read_text()) == studies["recipes", False][1]
    with pytest.raises(InputError, match="not an empty folder"):
        avel(root, *words)
