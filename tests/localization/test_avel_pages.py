"""Every `console` command of docs/avel.md and docs/measurements.md runs, on stand-ins with the same names."""

import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import shutil
from contextlib import chdir

from click.testing import CliRunner

from avel.cli import cli
from avel.config import template
from tests.localization import stand_ins
from tests.localization.conftest import TINY
from tests.manual import commands

LAVISH = '[models.lavish]\nbackbone = "swinv2_tiny_window8_256"\nsize = 32\nuntrained = true\n'


@pytest.fixture
def root(tmp_path, recordings, synthesised, monkeypatch):
    """New settings files are small and need no download."""
    for module in ("avel.cli.datasets", "avel.data.synthesis"):
        monkeypatch.setattr(f"{module}.template", lambda **own: template(**own | TINY | {"seeds": 1, "epochs": 1}))
    root = shutil.copytree(synthesised, tmp_path / "work", ignore=shutil.ignore_patterns("avel.toml"))
    shutil.copy(root / "videos/00000.mp4", root / "new.mp4")
    stand_ins.save_ave_pm(root / "dataset/AVE-PM", synthesised / "videos")
    names = root / "dataset/AVE-PM/class_name_mapping.csv"
    names.write_text("\n".join(names.read_text().splitlines()[: 1 + len(stand_ins.PAIRS)]))  # those that have clips
    for own, name in (("events", "sounds"), ("music", "tracks"), ("music", "songs"), ("music", "instruments/band")):
        shutil.copytree(recordings / own, root / name)
    return root


@pytest.mark.parametrize(
    "page", [commands("docs/avel.md"), commands("docs/measurements.md")], ids=["avel", "measurements"]
)
def test_the_commands_run(page, root):
    for program, *words in page:
        assert program == "avel"
        words += {"synth": ["--clips", "10"], "init": ["--overwrite"]}.get(words[0], [])
        if "lavish" in words:
            (root / "avel.toml").write_text((root / "avel.toml").read_text() + LAVISH)
        with chdir(root):
            result = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)
        assert result.stdout
