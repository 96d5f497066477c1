"""The manual's `sh` and `python` examples run as written. `console` blocks need stand-ins, in other tests."""

import importlib
import pkgutil
import re
import subprocess
import sys

import pytest
import soundfile

from bgmsep.synthetic import scene
from tests.helpers import RATE, make_media
from tests.manual import ENVIRONMENT, ROOT, blocks

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return "\n".join(block for block in blocks(page, language) if "pip install" not in block)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, mixture, event, music):
    if page.name.startswith("avel"):
        pytest.importorskip("timm", reason="needs the avel extra")
    for folder in ("clips", "sounds/dog", "tracks"):
        (tmp_path / folder).mkdir(parents=True)
    sounds = {
        "in.wav": mixture,
        "clips/1.wav": mixture,
        "truth.wav": event,
        "clips/2.wav": event,
        "sounds/dog/1.wav": event,
    }
    for name, sound in {**sounds, "song.mp3": music, "tracks/other.flac": scene.music(seed=3)}.items():
        soundfile.write(tmp_path / name, sound, RATE)
    make_media(tmp_path / "talk.mp4", mixture, video_s=10)
    (tmp_path / "clips.csv").write_text("sample_id,onset,offset,label,haveBGM\n1,0,5,dog,1\n2,0,5,dog,0\n")
    for runner, language in ((["sh", "-ec"], "sh"), ([sys.executable, "-c"], "python")):
        result = subprocess.run(
            [*runner, examples(page, language)], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


def test_every_console_block_is_read_by_a_test():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/*/test_*.py"))
    assert [page.name for page in PAGES if blocks(page, "console") and f'("docs/{page.name}")' not in tests] == []


def test_the_benchmarks_still_import():
    pytest.importorskip("torchnmf", reason="needs the dev extra")
    pytest.importorskip("timm", reason="needs the avel extra")
    names = {module.name for module in pkgutil.walk_packages([str(ROOT / "bench")], "bench.")}
    assert all(map(importlib.import_module, names))
    assert {f"bench.speed.{group}" for group in importlib.import_module("bench.__main__").GROUPS} <= names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
