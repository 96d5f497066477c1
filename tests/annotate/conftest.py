import shutil

import numpy as np
import pytest

from bgmsep.synthetic import scene
from tests.helpers import RATE, make_media


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Three 4 s videos of each of two classes, with music throughout and a saw from 1 s to 3 s."""
    root, music = tmp_path_factory.mktemp("originals"), scene.music(4)
    for number in range(6):
        saw = np.pad(scene.event(5, seed=number)[round(2.5 * RATE) : round(4.5 * RATE)], RATE)
        (folder := root / ("dog", "saw")[number // 3]).mkdir(exist_ok=True)
        make_media(folder / f"{number}.mp4", 2 * saw + music, video_s=4)
    return root


@pytest.fixture
def videos(originals, tmp_path, monkeypatch):
    """A copy that is free to change."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed server leaves its scratch folder
    return shutil.copytree(originals, tmp_path / "videos")
