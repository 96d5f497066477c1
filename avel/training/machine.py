"""The device, its precision, and keeping it fed."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from avel.config import Training
from bgmsep.errors import DeviceError

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def prefetch(
    load: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 2, threads: int = 1
) -> Iterator[Result]:
    """`map`, working a few items ahead in the background."""
    remaining = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(load, item) for item in itertools.islice(remaining, ahead))
        while coming:
            coming.extend(pool.submit(load, item) for item in itertools.islice(remaining, 1))
            yield coming.popleft().result()
