"""Find the events along a video of any length."""

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from avel.config import Config, Encoders, Training
from avel.data import waveforms
from avel.data.dataset import SECONDS
from avel.training.checkpoints import Learner
from avel.training.conditions import FOREIGN, ORIGINAL
from avel.training.extraction import Extractor, Part, read_clip_frames
from avel.training.trainer import device_for
from bgmsep import InputError, clean_file
from bgmsep.media import AudioStream


@dataclass(frozen=True)
class Event:
    label: str
    start_s: float
    end_s: float


class Timeline(NamedTuple):
    events: list[Event]
    duration_s: float
    audio_methods: tuple[str, ...]


def find_events(video: Path, checkpoint: Path, config: Config | None = None) -> Timeline:
    """The sound is cleaned first if the model was trained that way."""
    learner, device = Learner.load(checkpoint, config), device_for(Training())
    description = learner.to(device).description
    if description.encoders is None:
        raise InputError(f"{checkpoint} was trained on published features, which a new video lacks; train on videos")
    with tempfile.TemporaryDirectory() as scratch:
        extractor = Extractor(Encoders(**description.encoders), Path(scratch), device)
        if extractor.digests != description.encoder_digests:
            raise InputError(
                f"the encoders' weights are not those that {checkpoint} was trained on; restore them, or retrain"
            )
        sounds = [_cleaned(video, method, description.cleaning, Path(scratch)) for method in description.audio_methods]
        duration_s = _duration_s(video)
        seconds = list(itertools.islice(_classify(learner, extractor, video, sounds), max(round(duration_s), 1)))
    events, start = [], 0
    for label, run in itertools.groupby(seconds):
        end = start + len(list(run))
        if label < len(description.classes):
            events.append(Event(description.classes[label], start, round(min(end, duration_s), 2)))
        start = end
    return Timeline(events, duration_s, description.audio_methods)


def _cleaned(video: Path, method: str, cleaning: dict, scratch: Path) -> Path:
    if method in (ORIGINAL, FOREIGN):
        return video
    return clean_file(
        video, scratch / "cleaned.flac", method, bank=cleaning["bank"] or None, strength=cleaning["strength"]
    ).output


def _duration_s(video: Path) -> float:
    """The header's; or, where a recorder wrote none, the sound's."""
    track = AudioStream.open(video)
    return track.file_duration_s or sum(block.shape[1] for block in track.blocks()) / track.sample_rate


@torch.no_grad()
def _classify(learner: Learner, extractor: Extractor, video: Path, sounds: list[Path]) -> Iterator[int]:
    """Each second's class, ten seconds at a time."""
    settings = extractor.scoring_settings
    streams = [waveforms.read_windows(path) for path in sounds]
    for start_s in itertools.count(0, SECONDS):
        audio = extractor.encode_sounds(torch.stack([next(stream, waveforms.SILENCE) for stream in streams]))
        visual = extractor.encode_frames(
            read_clip_frames(settings, Part(video, start_s)), settings, np.random.default_rng(0)
        )
        outputs = learner(torch.cat(list(torch.from_numpy(audio)), -1)[None], torch.from_numpy(visual)[None])
        yield from learner.model.predict(outputs)[0].tolist()
