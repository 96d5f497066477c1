"""Write 0.1.0.tar.xz. It runs only on the code of that release, so its imports keep the old names.

mkdir /tmp/old && git archive 59e0b56 | tar -x -C /tmp/old
PYTHONPATH=/tmp/old python tests/released/make.py
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile
import torch
from avel.studies.report import comparison
from avel.training.evaluation import Results, Score
from bgmsep.prior.model import Prior
from bgmsep.prior.network import weight_shapes
from contents import ENTRIES, RATE, SCORES, features, pattern, template_hashes, tone, tune

import bgmsep
from avel import config, tables
from avel.annotate.entries import Entry
from avel.annotate.store import Store, Suggestion
from avel.studies.class_map import ClassMap
from avel.training.checkpoints import Description, Learner


def write_bgmsep():
    """Returns what this release reads back, where the contents cannot be written down."""
    weights = {name: pattern(name, shape) for name, shape in weight_shapes().items()}
    Prior(weights).save(Path("weights.npz"))
    with tempfile.TemporaryDirectory() as sounds:
        for name, sound in {"hum": tone(200, 0.15), "whistle": tone(2000, 0.15), "tune": tune()}.items():
            soundfile.write(f"{sounds}/{name}.wav", sound, RATE, "FLOAT")
        events = {name: f"{sounds}/{name}.wav" for name in ("hum", "whistle")}
        bgmsep.Bank.build(events=events, music=f"{sounds}/tune.wav").save("sounds.bank")
    Path("clips").mkdir()
    soundfile.write("clips/1.wav", tune(), RATE, "PCM_U8")
    Path("clips/2.wav").write_text("not audio")
    subprocess.run([sys.executable, "-m", "bgmsep", "clean", "clips", "-o", "cleaned", "--bank", "sounds.bank"])
    shutil.rmtree("clips")
    Path("cleaned/.bgmsep.lock").unlink(missing_ok=True)
    manifest = Path("cleaned/bgmsep-manifest.jsonl")
    manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    return {"templates": template_hashes(bgmsep.Bank.load("sounds.bank")), "weight_shapes": weight_shapes()}


def write_avel():
    settings = {"audio": "log-mel", "visual": "colours", "size": 32, "models": ["aveln"], "seeds": 2, "strength": 0.5}
    Path("avel.toml").write_text(config.template(**settings) + '[models.aveln]\nvariant = "concatenation"\n')
    project = config.Config.load(Path("avel.toml"))
    encoders, cleaning = vars(project.encoders), vars(project.cleaning)
    options, classes = project.models["aveln"], ["dog", "saw"]
    learner = Learner(
        Description("aveln", options, (2, 4, 3, 2), False, 1, classes, encoders, ["a", "b"], ("auto",), cleaning)
    )
    state = {name: torch.from_numpy(pattern(name, tensor.shape)) for name, tensor in learner.snapshot().items()}
    learner.save(Path("best.pt"), state, history=[0.25, 0.5])
    results = Results("test", 2, "full", "blind", ["synthetic"], [Score(*score) for score in SCORES])
    tables.write_json(Path("results.json"), comparison("eval", results).record)
    both = SimpleNamespace(published="", dataset=SimpleNamespace(classes=["dog", 'saw "é"']))
    Path("class-map.toml").write_text(ClassMap.between(both, both, None).text, "utf-8")
    store = Store(Path("avel-labels.sqlite"))
    store.second_share(0.5)
    store.suggest("dog/1.mp4", Suggestion(1.0, 4.0, True))
    for video, fingerprint, entry in ENTRIES:
        store.add(video, fingerprint, Entry(*entry), replacing=0)
    outputs = Learner.load(Path("best.pt"))(*map(torch.from_numpy, features()))
    return {"segments": np.asarray(outputs["segments"].detach()).tolist()}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("0.1.0.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("read-back.json").write_text(json.dumps(write_bgmsep() | write_avel()))
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(".", filter=anonymous)
