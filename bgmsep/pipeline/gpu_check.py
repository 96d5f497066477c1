"""Compare a device with the CPU, on synthetic clips of unequal length. No audio file is read."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bgmsep.backend.devices import CPU, Device
from bgmsep.backend.transfers import to_numpy
from bgmsep.dsp.block_filter import BlockLms
from bgmsep.dsp.factorisation import nmf
from bgmsep.dsp.metrics import sdr
from bgmsep.dsp.stft import Stft
from bgmsep.pipeline.separate import separate_many
from bgmsep.synthetic import scene

_AGREEMENT_DB = 50  # a difference this far down cannot move a score by 0.05 dB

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
    track, stft = scene.music(), Stft.for_rate(scene.RATE)
    events = [scene.event(seed=seed) for seed in range(min(clips, 8))]
    mono = np.stack([events[number % 8] + track for number in range(clips)])
    stereo = np.stack([mono, mono - track + np.roll(track, 40)], axis=1)

    def part(work: Callable[[Any], Any], on: Device) -> list[np.ndarray]:
        return [to_numpy(work(on.upload(mono)))]

    def method(audio: np.ndarray, name: str, on: Any, **options: Any) -> list[np.ndarray]:
        unequal = [clip[..., : clip.shape[-1] - 1001 * (number % 8)] for number, clip in enumerate(audio)]
        return [result.foreground for result in separate_many(unequal, scene.RATE, name, device=on, **options)]

    cases: dict[str, Case] = {
        "stft": partial(part, lambda audio: stft.inverse(stft.forward(audio), audio.shape[1])),
        "nmf": partial(part, lambda audio: nmf(abs(stft.forward(audio)), 8, iterations=10).model()),
        "block lms": partial(part, lambda audio: BlockLms(2048).process(audio[:, 9:], audio[:, :-9])[0]),
        "self-nmf": partial(method, mono, "self-nmf"),
        "self-nmf, stereo": partial(method, stereo, "self-nmf"),
        "template-nmf": partial(method, mono, "template-nmf"),
        "lms, templates": partial(method, mono, "lms"),
        "lms, track": partial(method, mono, "lms", reference=(track, scene.RATE)),
    }
    for name, case in cases.items():
        case(device)  # compiles kernels and plans transforms
        (expected, cpu_s), (got, device_s) = _timed(case, CPU), _timed(case, device)
        yield Comparison(name, sdr(got, expected), mono.size / scene.RATE / cpu_s, mono.size / scene.RATE / device_s)


def _timed(case: Case, device: Device) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    results = case(device)
    elapsed_s = time.perf_counter() - began
    return np.concatenate(results, axis=None), elapsed_s
