import shutil

import numpy as np
import pytest
import soundfile

from bgmsep.synthetic import scene
from tests.helpers import RATE, make_media


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """talk.mp4 is stereo, and lasts 16 s: two pieces. song.wav plays in it from 2 s on."""
    root, song = tmp_path_factory.mktemp("originals"), scene.music(14)
    sound = scene.event(16) + np.pad(song, (2 * RATE, 0))
    make_media(root / "talk.mp4", np.stack([sound, 0.8 * sound]), video_s=16)
    soundfile.write(root / "song.wav", song, RATE)
    return root


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    """A copy that is free to change, as the current folder."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed server leaves its scratch folder
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "videos"))
    return tmp_path / "videos"
