"""A small synthetic dataset, made with no recording and no download."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from avel.config import QUICK
from avel.data.synthesis import synthesise
from bgmsep.synthetic import scene, sounds

CLIPS = 200
_KINDS = (sounds.call, sounds.clank, sounds.engine, sounds.whistle)
_NOTE = (
    "DEMO on synthetic sounds, loud music and drawn frames; it shows the workflow and says nothing about real videos"
)
_SETTINGS: dict[str, Any] = QUICK | {"batch_size": 16, "note": _NOTE, "levels_db": (-5, 5)}


def build_demo(folder: Path) -> Path:
    """The demo's avel.toml, made first if it is not there."""
    if not (folder / "avel.toml").exists():
        rng = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as scratch:
            takes = {
                f"events/{kind.__name__}/{n}.wav": kind(rng, 4 * sounds.RATE) for kind in _KINDS for n in range(30)
            }
            for name, sound in (takes | {f"music/{seed}.wav": scene.music(14, seed) for seed in range(20)}).items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(Path(scratch, name), sound / np.abs(sound).max(), sounds.RATE)
            events, music = Path(scratch, "events"), Path(scratch, "music")
            synthesise(events, music, folder, clips=CLIPS, portrait=True, seed=0, progress=lambda: None, **_SETTINGS)
    return folder / "avel.toml"
