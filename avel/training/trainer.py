"""The one trainer. It never sees the test split."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from avel.config import Training
from avel.models import Labels, Schedule
from avel.training import checkpoints
from avel.training.checkpoints import Description, Learner
from avel.training.examples import Examples
from bgmsep import BgmsepError, DeviceError

SAVE_EVERY_S = 60.0  # at most this much work is lost to a kill, or one epoch if that is longer


def device_for(settings: Training) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise DeviceError('torch cannot reach a GPU; check the driver with nvidia-smi, or set training.device = "cpu"')
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


def compute_type(settings: Training, device: torch.device) -> torch.dtype:
    if settings.precision != "auto":
        return getattr(torch, settings.precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float32


def schedule_for(published: Schedule, settings: Training) -> Schedule:
    """The model's own, with the user's changes. A shorter run halves its rate proportionally sooner."""
    epochs = settings.epochs or published.epochs
    squeeze = min(1.0, epochs / (1.5 * max(published.milestones, default=1)))
    return replace(
        published,
        epochs=epochs,
        batch_size=settings.batch_size or published.batch_size,
        learning_rate=settings.learning_rate or published.learning_rate,
        milestones=tuple(max(round(epoch * squeeze), 1) for epoch in published.milestones),
    )


def train(
    description: Description,
    examples: Examples,
    validation: Examples,
    settings: Training,
    folder: Path,
    progress: Callable[[int, float], object] = lambda epoch, accuracy: None,
) -> None:
    """Train, or carry on from `folder`. Writes best.pt: the epoch with the best validation accuracy."""
    device, last = device_for(settings), folder / "last.pt"
    sources = examples.files
    torch.manual_seed(description.seed)
    learner = Learner(description)
    if learner.model.standardises_audio:
        learner.audio_mean, learner.audio_scale = examples.audio_statistics()
    schedule, dtype = schedule_for(learner.to(device).model.schedule, settings), compute_type(settings, device)
    groups = [{"params": params, "share": share} for params, share in learner.model.parameter_groups()]
    optimiser = torch.optim.Adam(groups, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    history: list[float] = []  # of validation accuracy
    best: dict[str, Any] = {}
    if last.exists():
        stored = checkpoints.read(last)
        learner.restore(stored["state"])
        optimiser.load_state_dict(stored["optimiser"])
        scaler.load_state_dict(stored["scaler"])
        history, best = stored["history"], stored["best"]

    saved_at = time.monotonic()
    while len(history) < schedule.epochs and not _has_stalled(history, schedule.patience):
        rate = schedule.learning_rate * 0.5 ** sum(len(history) >= epoch for epoch in schedule.milestones)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["share"]
        # Each epoch has a seed of its own, so that a resumed run equals an unbroken one.
        rng = np.random.default_rng([description.seed, len(history)])
        torch.manual_seed(int(rng.integers(1 << 62)))
        _run_epoch(learner.train(), examples, rng, schedule, optimiser, scaler, dtype)
        accuracy = float(validation.accuracy(predict(learner, validation, settings)).mean()) / 100
        best = learner.snapshot() if accuracy > max(history, default=-1) else best
        history.append(accuracy)
        if time.monotonic() - saved_at >= SAVE_EVERY_S:
            states = {"optimiser": optimiser.state_dict(), "scaler": scaler.state_dict()}
            learner.save(last, learner.snapshot(), like=sources, history=history, best=best, **states)
            saved_at = time.monotonic()
        progress(len(history), accuracy)
    learner.save(folder / "best.pt", best, like=sources, history=history)
    last.unlink(missing_ok=True)


def _has_stalled(history: list[float], patience: int | None) -> bool:
    return bool(patience and history and len(history) - 1 - np.argmax(history) >= patience)


def _run_epoch(
    learner: Learner,
    examples: Examples,
    rng: np.random.Generator,
    schedule: Schedule,
    optimiser: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler,
    dtype: torch.dtype,
) -> None:
    model, device, total = learner.model, learner.audio_mean.device, 0.0
    for audio, visual, clip, segments in examples.batches(schedule.batch_size, rng):
        labels = Labels(clip.to(device), None if model.weak else segments.to(device))
        loss = torch.stack(list(model.losses(learner(audio, visual, dtype), labels).values())).sum()
        scaler.scale(loss).backward()
        if schedule.clip_norm:
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(model.parameters(), schedule.clip_norm, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        total += loss.detach()
    if not np.isfinite(float(total)):
        raise BgmsepError(f"the loss of {learner.description.model} is no longer finite; lower training.learning_rate")


@torch.no_grad()
def predict(learner: Learner, examples: Examples, settings: Training) -> np.ndarray:
    """Each second's class or background, as (clips, seconds)."""
    device = device_for(settings)
    dtype, size = compute_type(settings, device), schedule_for(learner.model.schedule, settings).batch_size
    learner.to(device).eval()
    return np.concatenate(
        [learner.model.predict(learner(b.audio, b.visual, dtype)).cpu().numpy() for b in examples.batches(size)]
    )
