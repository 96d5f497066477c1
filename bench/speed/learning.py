"""avel: features, training and prediction, on a dataset made from the corpus, with Whisper and ResNet-18."""

import sys
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from avel.config import Config
from avel.data import waveforms
from avel.data.recipes import apply_recipe
from avel.data.synthesis import synthesise
from avel.training import trainer
from avel.training.checkpoints import Learner
from avel.training.conditions import prepare
from avel.training.examples import Examples
from avel.training.experiment import Experiment
from avel.training.extraction import Extractor, Part, read_clip_frames
from bench.speed.inputs import blocks, corpus, write_video
from bench.speed.timing import AVEL, command, median, once, row
from bgmsep.support.threads import usable_cores

CLIPS = 60
SETTINGS = {
    "audio": "hf:openai/whisper-tiny", "audio_layer": 3, "visual": "timm:resnet18.a1_in1k", "size": 64,
    "frames_per_second": 2, "epochs": 1, "batch_size": 32, "device": "cpu",
}  # fmt: skip
_LOAD_ENCODERS = (
    "import timm, transformers; timm.create_model('resnet18.a1_in1k', pretrained=True);"
    "transformers.AutoModel.from_pretrained('openai/whisper-tiny')"
)


def rows(folder):
    torch.set_num_threads(usable_cores())
    events, music = (corpus().folder / kind for kind in ("events", "music"))
    synthesise(events, music, folder, clips=CLIPS, portrait=True, seed=1, progress=lambda: None, **SETTINGS)
    experiment = Experiment(Config.load(folder / "avel.toml"))
    yield from features(experiment, folder)
    for model in ("aveln", "cmbs"):
        checkpoint = experiment.train(model, prepare("cleaned", experiment.dataset, experiment.config), 0)
        yield from training(experiment, Learner.load(checkpoint).description, folder)
    loading = {"*Loading the two encoders*": command(sys.executable, "-c", _LOAD_ENCODERS, runs=3)}
    for seconds, given in ((10, "MP4, 10 s"), (600, "MP4, 10 min")):
        video = write_video(folder / "new.mp4", blocks(seconds, channels=2))
        ours = command(AVEL, "predict", video, "--checkpoint", checkpoint, "--overwrite")
        yield row("`avel predict`, with cleaning", given, ours, loading)


def features(experiment, folder):
    """From files to the cache, beside the encoder alone on batches that are already decoded."""
    parts, given = [Part(clip.video) for clip in experiment.dataset.clips], f"{CLIPS} clips"
    for size in (64, 224):
        settings, rng = replace(experiment.config.encoders, size=size), np.random.default_rng(0)
        extractor = Extractor(settings, folder / f"cache{size}", torch.device("cpu"))
        frames = [apply_recipe(read_clip_frames(settings, part), settings.recipe, size, rng) for part in parts]
        frames = [squares.permute(0, 2, 3, 1).numpy() for squares in frames]
        encode = partial(extractor.encode_frames, settings=settings, rng=rng)  # the recipe has nothing left to do
        _ = extractor.digests, encode(frames[0])
        alone = {"*The encoder alone*": once(list, map(encode, frames))}
        yield row(f"Visual features, {size} px", given, once(partial(extractor.visual, training=False), parts), alone)
    sounds = torch.stack([next(waveforms.read_windows(part.path)) for part in parts]).split(8)
    extractor.encode_sounds(sounds[0])
    alone = {"*The encoder alone*": once(list, map(extractor.encode_sounds, sounds))}
    yield row("Audio features", given, once(extractor.audio, parts), alone)


class InMemory(Examples):
    @cached_property
    def loaded(self):
        return list(super().batches(SETTINGS["batch_size"]))

    def batches(self, size, rng=None):
        return iter(self.loaded)


def training(experiment, description, folder):
    own = experiment.examples(description.model, prepare("cleaned", experiment.dataset, experiment.config), "train")
    for repeats in (2, 50):
        fields = (
            own.audio * repeats,
            own.visual * repeats,
            np.tile(own.classes, repeats),
            np.tile(own.segments, (repeats, 1)),
        )
        cached, loaded = Examples(*fields), InMemory(*fields)
        _ = loaded.loaded
        ours, alone = (
            median(partial(trainer.train, description, examples, own, experiment.config.training, folder / "run"))
            for examples in (cached, loaded)
        )
        yield row(
            f"An epoch of {description.model}", f"{len(cached):,} clips", ours, {"*Batches held in memory*": alone}
        )
