"""Build the synthetic dataset on which cleaning is judged, with an avel.toml and a lavish.toml that two cores can run.

    python -m bench.ave_pm_like OUTPUT [--corpus FOLDER] [--clips 1000]

Needs fluidsynth, the soundfonts in bench/performances.py, and a corpus with UCF101's clips in videos/SPLIT/CLASS/.
The network has trained on no recording in a validation or test clip, and has heard no artist of the test clips' music.
"""

import argparse
import csv
import math
import shutil
import tempfile
from pathlib import Path

import soundfile

from avel.config import Config, template
from avel.data.class_folders import by_split
from avel.data.dataset import SHARES, divide
from avel.data.synthesis import RATE, synthesise
from bench.performances import INSTRUMENTS, SOUNDFONTS, write_performances
from bgmsep import media

SETTINGS = {
    "audio": "hf:openai/whisper-tiny",
    "audio_layer": 3,
    "visual": "timm:resnet18.a1_in1k",
    "size": 64,
    "frames_per_second": 2,
    "epochs": 15,
    "batch_size": 32,
    "precision": "bfloat16",
}
LAVISH_TRAINING = {"models": ["lavish"], "seeds": 1, "epochs": 6, "batch_size": 4, "learning_rate": 2e-3}
LAVISH_OPTIONS = '\n[models.lavish]\nbackbone = "hf:facebook/dinov2-small"\nsize = 70\ndepth = 4\n'
# The classes that the network has not trained on. UCF101's give only their sound, so that no frame names the class.
NOVEL = ("birds", "mammals")
FILMED = {
    "events": ("apply-lipstick", "archery", "baby-crawling", "balance-beam", "basketball-dunk"),
    "instruments": ("band-marching",),
}
_CLIPS_PER_PERFORMANCE = 2


def gather(corpus, folder, clips):
    """Lay out events/, instruments/, music/ and songs/, each by split."""

    def place(path, *folders):
        folder.joinpath(*folders).mkdir(parents=True, exist_ok=True)
        return folder.joinpath(*folders, path.name)

    with (corpus / "manifest.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] in SOUNDFONTS]
    # The corpus has no sung training tracks, so most of its validation songs go to the training clips.
    songs = divide(
        (row["path"] for row in rows if (row["sung"], row["split"]) == ("1", "validation")), ["train", "val"]
    )
    for row in rows:
        path, split = corpus / row["path"], songs.get(row["path"], row["split"])
        if row["kind"] == "music":
            shutil.copy(path, place(path, "songs" if row["sung"] == "1" else "music", split))
        elif row["kind"] == "events" and row["label"] not in ("other", "speech"):
            shutil.copy(path, place(path, "events", split, row["label"]))
    for split, classes in by_split(corpus / "events/novel").items():
        for label in NOVEL:
            for path in classes[label]:
                shutil.copy(path, place(path, "events", split, label))
    for split, classes in by_split(corpus / "videos").items():
        for kind, labels in FILMED.items():
            for label in labels:
                for path in classes[label]:
                    sound = media.read_mono(path, RATE).clip(-1, 1)
                    soundfile.write(place(path.with_suffix(".wav"), kind, split, label), sound, RATE)
    each = 0.39 * clips / (len(INSTRUMENTS) + 1) / _CLIPS_PER_PERFORMANCE
    counts = {split: math.ceil(share * each) for split, share in zip(SOUNDFONTS, SHARES, strict=True)}
    write_performances(folder / "instruments", counts)


def write_lavish_settings(folder):
    data = Config.load(folder / "avel.toml").data
    same = {"music_free_audio": "music-free", "note": data.note, "musical_classes": data.musical_classes}
    (folder / "lavish.toml").write_text(template(**same | SETTINGS | LAVISH_TRAINING) + LAVISH_OPTIONS, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    parser.add_argument("--corpus", type=Path, default=Path("corpus"), metavar="FOLDER", help="default: corpus")
    parser.add_argument("--clips", type=int, default=1000, help="default: 1000")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists; name a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        gather(options.corpus, Path(scratch), options.clips)
        material = {name: Path(scratch, name) for name in ("events", "instruments", "music", "songs")}
        shape = {"clips": options.clips, "portrait": True, "seed": 0}
        silent = synthesise(folder=options.output, progress=lambda: None, **shape, **material, **SETTINGS)
    write_lavish_settings(options.output)
    print(f"wrote {options.clips} clips in {options.output}, and skipped {len(silent)} silent recording(s)")
