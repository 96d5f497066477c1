"""Listen for music in many files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bgmsep.batch.sharing import SharedEngine, shared_engine
from bgmsep.batch.workers import run_each
from bgmsep.devices import CPU, choose_device
from bgmsep.errors import BgmsepError
from bgmsep.separation.detection import Detection, detect_with, listener


def detect_each(
    files: Sequence[Path], *, track: int | None, device: str, jobs: int
) -> Iterator[tuple[Path, Detection | BgmsepError]]:
    """Each file with its result or its error, as they finish."""
    jobs = min(jobs, len(files))
    with shared_engine(partial(listener, device), wanted=choose_device(device) is not CPU and jobs > 1) as engine:
        yield from run_each(partial(_detect, engine, device, track), files, jobs=jobs)


def _detect(engine: SharedEngine | None, device: str, track: int | None, file: Path) -> Detection:
    return detect_with(engine.behind(listener("cpu")) if engine else listener(device), file, track=track)
