"""Compare a device with the CPU, on synthetic clips. No audio file is read."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bgmsep import scene
from bgmsep.devices import Device, move_to
from bgmsep.dsp.block_filter import BlockLms
from bgmsep.dsp.factorisation import nmf
from bgmsep.dsp.metrics import sdr
from bgmsep.dsp.stft import Stft
from bgmsep.separation.arrays import separate_many

_AGREEMENT_DB = 50  # a difference this far down cannot move a score by 0.05 dB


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
    mono = np.stack([scene.event(seed=seed % 8) + track for seed in range(clips)])
    stereo = np.stack([mono, mono - track + np.roll(track, 40)], axis=1)

    def method(audio: np.ndarray, name: str, device: Device, **options: Any) -> np.ndarray:
        return np.stack([r.foreground for r in separate_many(audio, scene.RATE, name, device=device, **options)])

    cases: dict[str, Callable[[Device], Any]] = {
        "stft": lambda on: stft.inverse(stft.forward(move_to(mono, on)), mono.shape[1]),
        "nmf": lambda on: nmf(abs(stft.forward(move_to(mono, on))), 8, iterations=20).model(),
        "block lms": lambda on: BlockLms(2048).process(move_to(mono, on), move_to(np.roll(mono, 9, 1), on))[0],
        "self-nmf": partial(method, mono, "self-nmf"),
        "self-nmf, stereo": partial(method, stereo, "self-nmf"),
        "template-nmf": partial(method, mono, "template-nmf"),
        "lms, templates": partial(method, mono, "lms"),
        "lms, track": partial(method, mono, "lms", reference=(track, scene.RATE)),
    }
    for name, case in cases.items():
        case(device)  # compiles kernels and plans transforms
        (expected, cpu_s), (got, device_s) = _timed(case, "cpu"), _timed(case, device)
        yield Comparison(name, sdr(got, expected), mono.size / scene.RATE / cpu_s, mono.size / scene.RATE / device_s)


def _timed(case: Callable[[Device], Any], device: Device) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    result = move_to(case(device), "cpu")  # the download waits for the device
    return result, time.perf_counter() - began
