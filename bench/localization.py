"""Time avel's feature extraction and training, and watch its memory.

    python -m bench.localization DATASET/avel.toml [--clips 48] [--size 224]

Uses that dataset's clips, encoders and models, with a scratch cache.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from avel.config import Config
from avel.data import sound
from avel.data.frames import apply_recipe
from avel.data.loading import load_dataset
from avel.training import trainer
from avel.training.checkpoints import Description
from avel.training.examples import Examples
from avel.training.features import Extractor, Part, read_picture
from avel.training.machine import device_for


def seconds_of(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def extraction(extractor, parts):
    """The whole job, from files to cache, against the encoder alone on batches that are already decoded."""
    sounds = torch.stack([next(sound.read_windows(part.path)) for part in parts]).split(8)
    settings, rng = extractor.scoring_settings, np.random.default_rng(0)
    frames = [apply_recipe(read_picture(settings, part), settings.recipe, settings.size, rng) for part in parts]
    encode_frames = partial(extractor.encode_frames, settings=settings, rng=rng)  # the recipe has nothing left to do
    _ = extractor.digests, extractor.encode_sounds(sounds[0]), encode_frames(frames[0])
    jobs = {
        extractor.settings.audio: (lambda: list(map(extractor.encode_sounds, sounds)), lambda: extractor.audio(parts)),
        extractor.settings.visual: (
            lambda: list(map(encode_frames, frames)),
            lambda: extractor.visual(parts, training=False),
        ),
    }
    for name, (alone, whole) in jobs.items():
        (alone_s, _), (whole_s, files) = seconds_of(alone), seconds_of(whole)
        each = (
            f"{1000 * whole_s / len(parts):.0f} ms a clip, {1000 * alone_s / len(parts):.0f} ms for the encoder alone"
        )
        print(f"{name}: {each}; {whole_s / alone_s - 1:+.0%}")
        yield files


class Watched(Examples):
    """Adds up the time for which the trainer waits."""

    waited_s = 0.0

    def batches(self, size, rng=None):
        batches = super().batches(size, rng)
        while True:
            seconds, batch = seconds_of(lambda: next(batches, None))
            Watched.waited_s += seconds
            if batch is None:
                return
            yield batch


def training(config, dataset, clips, audio, visual, folder):
    def examples(repeats):
        own = clips * repeats
        classes = np.array([clip.label for clip in own])
        return Watched([(file,) for file in audio] * repeats, visual * repeats, classes, dataset.segment_labels(own))

    first, settings = next(examples(1).batches(1)), replace(config.training, epochs=1)
    shape = len(dataset.classes), first.audio.shape[-1], first.visual.shape[-1], first.visual.shape[-2]
    for model in config.training.models:
        description = Description(model, {}, shape, False, 0, dataset.classes, None, [], ("original",), {})
        for repeats in (8, 80):
            Watched.waited_s, began = 0.0, time.perf_counter()
            trainer.train(description, examples(repeats), examples(1), settings, folder)
            share = Watched.waited_s / (time.perf_counter() - began)
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            print(f"{model}, {len(clips) * repeats} clips: waits {share:.1%} of the time; peak so far {peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--clips", type=int, default=48)
    parser.add_argument("--size", type=int, help="in place of avel.toml's; times only the extraction")
    args = parser.parse_args()
    config = Config.load(args.config)
    dataset = load_dataset(config.data)
    clips = dataset.split("train")[: args.clips]
    with tempfile.TemporaryDirectory() as scratch:
        extractor = Extractor(
            replace(config.encoders, size=args.size or config.encoders.size), Path(scratch), device_for(config.training)
        )
        audio, visual = extraction(extractor, [Part(clip.video, clip.start_s) for clip in clips])
        if not args.size:
            training(config, dataset, clips, audio, visual, Path(scratch))
