"""The manual's `sh` and `python` examples run as written. `console` blocks need a cluster or a corpus."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from bgmsep import scene
from tests.helpers import RATE, make_media

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return "\n".join(block for block in blocks if "pip install" not in block)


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
    make_media(tmp_path / "talk.mp4", mixture, picture_s=10)
    (tmp_path / "clips.csv").write_text("sample_id,onset,offset,label,haveBGM\n1,0,5,dog,1\n2,0,5,dog,0\n")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for runner, language in ((["sh", "-ec"], "sh"), ([sys.executable, "-c"], "python")):
        result = subprocess.run(
            [*runner, examples(page, language)], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
