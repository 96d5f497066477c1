"""Compare a device with the CPU, on synthetic clips of unequal length. No audio file is read."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bgmsep.backend.devices import CPU, Device, first_line, naming_a_full_card
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.block_filter import BlockLms
from bgmsep.dsp.factorisation import nmf
from bgmsep.dsp.metrics import sdr
from bgmsep.dsp.stft import Stft
from bgmsep.errors import DeviceError
from bgmsep.pipeline.separate import separate_many
from bgmsep.synthetic import scene

_AGREEMENT_DB = 50  # a difference this far down cannot move a score by 0.05 dB
_CLIP_S, _SHORT_CLIP_S, _SHORT_CLIPS = 10, 4, 2
_AGREES = "agrees"

Case = Callable[[Device], list[np.ndarray]]


class Comparison(NamedTuple):
    name: str
    agreement_db: float  # SDR of the device's output against the CPU's
    cpu_speed: float  # times real time, transfers included
    device_speed: float

    @property
    def agrees(self) -> bool:
        return self.agreement_db >= _AGREEMENT_DB

    def __str__(self) -> str:
        return (
            f"{self.name:18} {'ok  ' if self.agrees else 'FAIL'} agrees to {self.agreement_db:5.1f} dB;"
            f" CPU {self.cpu_speed:7.0f}x real time, GPU {self.device_speed:7.0f}x"
        )


def compare_devices(device: Device, clips: int) -> Iterator[Comparison]:
    """Each part's agreement and speed. The verdict replaces that of the short check."""
    device.start()
    rows, audio_s = [], clips * _CLIP_S
    for name, case in _cases(clips, _CLIP_S).items():
        with naming_a_full_card():
            case(device)  # compiles kernels and plans transforms
            (expected, cpu_s), (got, device_s) = _timed(case, CPU), _timed(case, device)
        rows.append(Comparison(name, sdr(got, expected), audio_s / cpu_s, audio_s / device_s))
        yield rows[-1]
    _record_verdict(device.record(), (row.name for row in rows if not row.agrees))


@cache
def disagreement(device: Device, record: Path) -> str | None:
    """How the device differs from the CPU, if it does. A short check is made unless `record` has the verdict."""
    verdict = ""
    with suppress(OSError, UnicodeError):
        verdict = record.read_text("utf-8")
    try:
        verdict = verdict or _record_verdict(record, _short_check(device))
    except DeviceError:
        raise
    except Exception as error:  # not recorded, as installing a missing library may cure it
        return f"the GPU failed its check ({first_line(error)}); run `bgmsep check-gpu`"
    return (
        None if verdict == _AGREES else f"the GPU's result differs from the CPU's in {verdict}; run `bgmsep check-gpu`"
    )


def _short_check(device: Device) -> Iterator[str]:
    """The parts that differ."""
    device.start()
    for name, case in _cases(_SHORT_CLIPS, _SHORT_CLIP_S).items():
        with naming_a_full_card():
            (got, _), (expected, _) = _timed(case, device), _timed(case, CPU)
        if not sdr(got, expected) >= _AGREEMENT_DB:  # so NaN differs
            yield name


def _record_verdict(record: Path, differing: Iterable[str]) -> str:
    verdict = " and ".join(itertools.islice(differing, 2)) or _AGREES
    with suppress(OSError):  # then the next process checks again
        record.write_text(verdict, "utf-8")
    return verdict


def _cases(clips: int, seconds: float) -> dict[str, Case]:
    track, stft = scene.music(seconds), Stft.for_rate(scene.RATE)
    events = [scene.event(seconds, seed=seed) for seed in range(min(clips, 8))]
    mono = np.stack([events[number % 8] + track for number in range(clips)])
    stereo = np.stack([mono, mono - track + np.roll(track, 40)], axis=1)

    def part(work: Callable[[Any], Any], on: Device) -> list[np.ndarray]:
        return [to_numpy(work(on.upload(mono)))]

    def method(audio: np.ndarray, name: str, on: Any, **options: Any) -> list[np.ndarray]:
        unequal = [clip[..., : clip.shape[-1] - 1001 * (number % 8)] for number, clip in enumerate(audio)]
        return [result.foreground for result in separate_many(unequal, scene.RATE, name, device=on, **options)]

    return {
        "stft": partial(part, lambda audio: stft.inverse(stft.forward(audio), audio.shape[1])),
        "nmf": partial(part, lambda audio: nmf(abs(stft.forward(audio)), 8, iterations=10).model()),
        "block lms": partial(part, lambda audio: BlockLms(2048).process(audio[:, 9:], audio[:, :-9])[0]),
        "self-nmf": partial(method, mono, "self-nmf"),
        "self-nmf, stereo": partial(method, stereo, "self-nmf"),
        "template-nmf": partial(method, mono, "template-nmf"),
        "lms, templates": partial(method, mono, "lms"),
        "lms, track": partial(method, mono, "lms", reference=(track, scene.RATE)),
    }


def _timed(case: Case, device: Device) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    results = case(device)
    elapsed_s = time.perf_counter() - began
    return np.concatenate(results, axis=None), elapsed_s
