"""From folders of events and music to trained weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from bgmsep.prior.model import Prior
from bgmsep.prior.training.library import Library
from bgmsep.prior.training.mixtures import Mixer
from bgmsep.prior.training.singing import add_singer
from bgmsep.prior.training.sounds import RATE, synthesise_event
from bgmsep.prior.training.trainer import fit, initial_weights

_SYNTHETIC_EVENT_SHARE, _SUNG_SHARE = 0.2, 0.28
_MOST_SYNTHESISED = 1200  # of each


def train_prior(
    events: Sequence[tuple[Path, float]],
    music: Sequence[tuple[Path, float]],
    *,
    speech: Path | None,
    steps: int,
    start_from: Path | None,
    bfloat16: bool,
    seed: int,
) -> Iterator[tuple[int, float, Prior]]:
    """Yields the step, the training error in decibels, and the prior so far. Folders are drawn by their weights."""
    start = (
        {n: torch.from_numpy(w) for n, w in Prior.load(start_from).weights.items()}
        if start_from
        else initial_weights(seed)
    )
    rng, count = np.random.default_rng(seed), min(_MOST_SYNTHESISED, steps)
    sounds, tracks = (
        Library.blend([(Library.read(path), weight) for path, weight in given]) for given in (events, music)
    )
    made_up = Library.of(synthesise_event(rng, 6) for _ in range(count))
    sounds = Library.blend([(sounds, 1 - _SYNTHETIC_EVENT_SHARE), (made_up, _SYNTHETIC_EVENT_SHARE)])
    if speech:
        voices = Library.read(speech)
        songs = Library.of(
            add_singer(rng, tracks.draw(rng, 12 * RATE), voices.draw(rng, 8 * RATE)) for _ in range(count)
        )
        tracks = Library.blend([(tracks, 1 - _SUNG_SHARE), (songs, _SUNG_SHARE)])
    for step, error_db, weights in fit(Mixer(sounds, tracks, rng), start, steps=steps, bfloat16=bfloat16):
        yield step, error_db, Prior({name: weight.numpy().copy() for name, weight in weights.items()})
