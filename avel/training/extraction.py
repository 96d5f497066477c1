"""Extract each clip's audio and visual features, and cache them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from avel.config import Encoders
from avel.data import cache, waveforms
from avel.data.dataset import SECONDS
from avel.data.recipes import RANDOM_RECIPES, SCORING_RECIPE, apply_recipe
from avel.encoders import load_encoder, weights_digest
from bgmsep.media import read_frames
from bgmsep.support import Snapshot, prefetch, progress_bar, usable_cores

_AUDIO_BATCH, _FRAME_BATCH = 8, 40


class Part(NamedTuple):
    """Ten seconds of a file."""

    path: Path
    start_s: float = 0.0


class _Missing(NamedTuple):
    """Features that are yet to be made."""

    file: Path
    part: Part
    source: Snapshot  # as it was before it was hashed

    def store(self, features: np.ndarray) -> None:
        self.source.check()  # or one file's features would be kept under another's hash
        cache.store(self.file, features, like=self.part.path)


class Extractor:
    """Gives the cache file of each part, encoding those that are missing. A stopped run loses nothing."""

    def __init__(self, settings: Encoders, work: Path, device: torch.device) -> None:
        self.settings, self.work, self.device = settings, work, device

    @cached_property
    def audio_encoder(self) -> torch.nn.Module:
        return load_encoder("audio", self.settings).to(self.device)

    @cached_property
    def visual_encoder(self) -> torch.nn.Module:
        return load_encoder("visual", self.settings).to(self.device)

    @cached_property
    def digests(self) -> list[str]:
        """Of the audio and the visual weights."""
        return [weights_digest(self.audio_encoder), weights_digest(self.visual_encoder)]

    def audio(self, parts: Sequence[Part]) -> list[Path]:
        """Files of (SECONDS, width)."""
        files, missing = self._locate("audio", parts, self.settings.audio, self.settings.audio_layer, self.digests[0])
        batches = [missing[i : i + _AUDIO_BATCH] for i in range(0, len(missing), _AUDIO_BATCH)]
        with progress_bar(len(missing), "clip", desc="Audio features", leave=False) as bar:
            for batch, sounds in zip(batches, prefetch(_read_sounds, batches), strict=True):
                for entry, features in zip(batch, self.encode_sounds(sounds), strict=True):
                    entry.store(features)
                bar.update(len(batch))
        return files

    def visual(self, parts: Sequence[Part], *, training: bool) -> list[Path]:
        """Files of (draws, SECONDS, locations, width). Only training clips get random crops."""
        settings = self.settings if training and self.settings.recipe in RANDOM_RECIPES else self.scoring_settings
        recipe = settings.recipe, settings.size, settings.frames_per_second, settings.draws
        files, missing = self._locate("visual", parts, settings.visual, recipe, self.digests[1])
        threads = min(usable_cores(), 8)
        decoded = prefetch(
            partial(read_clip_frames, settings), (entry.part for entry in missing), ahead=threads, threads=threads
        )
        with progress_bar(len(missing), "clip", desc="Visual features", leave=False) as bar:
            for entry, frames in zip(missing, decoded, strict=True):
                rng = np.random.default_rng(int(entry.file.name[:8], 16))
                entry.store(np.stack([self.encode_frames(frames, settings, rng) for _ in range(settings.draws)]))
                bar.update()
        return files

    @property
    def scoring_settings(self) -> Encoders:
        is_random = self.settings.recipe in RANDOM_RECIPES
        return replace(self.settings, recipe=SCORING_RECIPE if is_random else self.settings.recipe, draws=1)

    @torch.inference_mode()
    def encode_sounds(self, sounds: torch.Tensor) -> np.ndarray:
        return self.audio_encoder(sounds.to(self.device)).cpu().numpy()

    @torch.inference_mode()
    def encode_frames(self, images: np.ndarray, settings: Encoders, rng: np.random.Generator) -> np.ndarray:
        """Each second's mean map, after the recipe."""
        # Here, not in the readers: a second thread that runs torch takes a second team of its threads.
        frames = apply_recipe(images, settings.recipe, settings.size, rng)
        maps = torch.cat([self.visual_encoder(some) for some in frames.to(self.device).split(_FRAME_BATCH)])
        return (maps if len(maps) == SECONDS else maps.unflatten(0, (SECONDS, -1)).float().mean(1)).cpu().numpy()

    def _locate(self, kind: str, parts: Sequence[Part], *settings: object) -> tuple[list[Path], list[_Missing]]:
        folder = self.work / "features" / f"{kind}-{cache.key_of(*settings)}"
        snapshots = [Snapshot.of(part.path) for part in parts]
        digests = cache.content_digests([part.path for part in parts], self.work)
        files = [
            folder / f"{digest}-{round(1000 * part.start_s)}.npy" for digest, part in zip(digests, parts, strict=True)
        ]
        distinct = {entry.file: entry for entry in map(_Missing, files, parts, snapshots)}
        return files, [entry for file, entry in distinct.items() if not file.exists()]


def read_clip_frames(settings: Encoders, part: Part) -> np.ndarray:
    """Frames evenly spaced within every second."""
    times_s = part.start_s + (np.arange(SECONDS * settings.frames_per_second) + 0.5) / settings.frames_per_second
    return read_frames(part.path, times_s, 2 * settings.size)


def _read_sounds(batch: list[_Missing]) -> torch.Tensor:
    return torch.stack([next(waveforms.read_windows(*entry.part), waveforms.SILENCE) for entry in batch])
