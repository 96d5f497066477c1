"""Where cleaning loses accuracy, and whether another mask would win it back. Scores the validation split.

    python -m bench.accuracy DATASET/avel.toml

The dataset is one from `avel synth`. The first three rows use its music-free sound to undo one fault of the mask at a
time; the rest are masks that bgmsep could use. Their sound is kept in DATASET/masks/.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.ndimage import uniform_filter

import bgmsep
from avel.config import Config
from avel.data.loading import load_dataset
from bgmsep import media
from bgmsep.support.files import atomic

VARIANTS = {
    "no-holes": lambda mask, heard, event, has_music: event + mask * (heard - event),
    "no-residue": lambda mask, heard, event, has_music: mask * event,
    "no-false-alarms": lambda mask, heard, event, has_music: mask * heard if has_music else heard,
    "floor": lambda mask, heard, event, has_music: np.maximum(mask, 0.1) * heard,
    "sharper": lambda mask, heard, event, has_music: mask**1.5 * heard,
    "smoother": lambda mask, heard, event, has_music: uniform_filter(mask, (5, 3)) * heard,
}


def write_variants(config, folder):
    for clip in load_dataset(config.data).clips:
        paths = {name: folder / name / f"{clip.name}.flac" for name in VARIANTS}
        if all(path.exists() for path in paths.values()):
            continue
        (mixture,), rate = media.read(clip.video)
        (truth,), _ = media.read(Path(config.data.music_free_audio, f"{clip.name}.flac"))
        stft, cleaned = bgmsep.Stft.for_rate(rate), bgmsep.separate(mixture, rate).foreground
        heard, kept, event = map(stft.forward, (mixture, cleaned, truth))
        mask = ((abs(kept) + 1e-12) / (abs(heard) + 1e-12)).clip(0, 1)
        for name, variant in VARIANTS.items():
            is_untouched = not clip.has_music and np.array_equal(cleaned, mixture)
            sound = mixture if is_untouched else stft.inverse(variant(mask, heard, event, clip.has_music), len(truth))
            with atomic(paths[name]) as draft:
                soundfile.write(draft, sound.clip(-1, 1), rate, "PCM_24", format="FLAC")


if __name__ == "__main__":
    config = Config.load(Path(sys.argv[1]))
    write_variants(config, config.path.parent / "masks")
    audios = [f"--audio={audio}" for audio in ("blind", *(config.path.parent / "masks" / name for name in VARIANTS))]
    options = ["--config", config.path, "--split=val", "--model=aveln", "--model=cpsp", *audios]
    subprocess.run([sys.executable, "-m", "avel", "eval", *options], check=True)
