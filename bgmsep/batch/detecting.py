"""Listen for music in many files."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from bgmsep.backend.devices import CPU, choose_device
from bgmsep.batch.gpu_server import SharedEngine, shared_engine
from bgmsep.errors import BgmsepError
from bgmsep.pipeline.detect_music import Detection, detect_with, listener
from bgmsep.pipeline.separator import Separator
from bgmsep.support.processes import run_each


def detect_each(
    files: Sequence[Path], *, track: int | None, device: str, jobs: int
) -> Iterator[tuple[Path, Detection | BgmsepError]]:
    """Each file with its result or its error, as they finish."""
    jobs, threads = min(jobs, len(files)), max(jobs // len(files), 1)
    with shared_engine(partial(listener, device), wanted=choose_device(device) is not CPU and jobs > 1) as engine:
        yield from run_each(partial(_detect, engine, device, threads, track), files, jobs=jobs)


def _detect(engine: SharedEngine | None, device: str, threads: int, track: int | None, file: Path) -> Detection:
    return detect_with(engine.behind(_listener("cpu")) if engine else _listener(device, threads), file, track=track)


@cache
def _listener(device: str, threads: int = 1) -> Separator:
    threadpool_limits(1, "blas")  # the workers, or one file's threads, fill the cores
    return listener(device, threads)
