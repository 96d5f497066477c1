import shutil

import numpy as np
import pytest
import soundfile

from bgmsep.synthetic import scene, sounds

TINY = {
    "audio": "log-mel",
    "visual": "colours",
    "size": 32,
    "frames_per_second": 1,
    "models": ["aveln"],
    "seeds": 2,
    "epochs": 2,
}


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Three class folders, and a music folder."""
    root, rng = tmp_path_factory.mktemp("recordings"), np.random.default_rng(0)
    takes = {
        f"events/{k.__name__}/{n}.wav": k(rng, 2 * sounds.RATE)
        for k in (sounds.call, sounds.noise, sounds.engine)
        for n in range(4)
    }
    for name, sound in (takes | {f"music/{seed}.wav": scene.music(11, seed) for seed in range(4)}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, sound / np.abs(sound).max(), sounds.RATE)
    return root


@pytest.fixture(scope="session")
def synthesised(recordings, tmp_path_factory):
    from avel.data.synthesis import synthesise

    folder = tmp_path_factory.mktemp("dataset")
    synthesise(
        recordings / "events",
        recordings / "music",
        folder,
        clips=20,
        portrait=True,
        seed=0,
        progress=lambda: None,
        **TINY,
    )
    return folder


@pytest.fixture
def folder(synthesised, tmp_path):
    """A copy of a 20-clip dataset, free to change."""
    return shutil.copytree(synthesised, tmp_path / "dataset")


@pytest.fixture
def config(folder):
    from avel.config import Config

    return Config.load(folder / "avel.toml")
