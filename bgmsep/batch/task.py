"""What a worker does with one file. Workers write only drafts; the parent gives them their names."""

import threading
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from threadpoolctl import threadpool_limits

import bgmsep
from bgmsep.errors import BgmsepError
from bgmsep.files import digest, draft_beside, writing
from bgmsep.separation.cleaning import Cleaned, Job, write_drafts
from bgmsep.separation.pipeline import Separator

if TYPE_CHECKING:
    from bgmsep.batch.sharing import SharedEngine

_loading = threading.Lock()  # a Dask worker's threads share one separator


@dataclass(frozen=True)
class Settings:
    """The options that hold for every file; small, so that they travel with each task."""

    method: str = "auto"
    bank: Path | None = None
    reference: Path | None = None
    strength: float = 1.0
    prior: bool | Path = True
    device: str = "auto"

    def separator(self, threads: int = 1) -> Separator:
        return Separator(**asdict(self), threads=threads)

    def identity(self, separator: Separator) -> dict[str, Any]:
        """All that decides the result, with files as hashes of their content."""
        guide = separator.guide
        return {
            "version": bgmsep.__version__,
            "method": self.method,
            "strength": self.strength,
            "prior": guide.prior and guide.prior.digest,
            "bank": guide.bank and guide.bank.digest,
            "reference": self.reference and digest(self.reference),
        }


class Done(NamedTuple):
    cleaned: Cleaned
    source_stamp: list[int]
    source_digest: str
    drafts: dict[Path, tuple[Path, str]]  # each output's draft, and its hash


@dataclass(frozen=True)
class Task:
    settings: Settings
    identity: tuple[tuple[str, Any], ...]
    plot: bool
    engine: "SharedEngine | None" = None

    def outputs(self, job: Job) -> list[Path]:
        return [*job.outputs, plot_name(job.output)] if self.plot else job.outputs

    def __call__(self, job: Job) -> Done:
        with _loading:
            separator = _separator(
                replace(self.settings, device="cpu") if self.engine else self.settings, self.identity
            )
        separator = self.engine.behind(separator) if self.engine else separator
        before = stamp(job.source)  # first, so that an edit during the work shows on the next run
        cleaned, drafts = write_drafts(job, separator)
        if self.plot:
            from bgmsep.report.figure import draw

            drafts[plot_name(job.output)] = draft = draft_beside(job.output)
            with writing(plot_name(job.output), *drafts.values()):
                draft.write_bytes(draw(job, drafts[job.output], "png"))
        hashed = {output: (draft, digest(draft)) for output, draft in drafts.items()}
        return Done(cleaned, before, digest(job.source), hashed)


def plot_name(output: Path) -> Path:
    return output.with_suffix(".png")


def stamp(path: Path) -> list[int]:
    """Changes whenever the file does, so that an unchanged one need not be hashed."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@lru_cache(maxsize=1)
def _separator(settings: Settings, identity: tuple[tuple[str, Any], ...]) -> Separator:
    """Loaded once for each worker, bank and all."""
    threadpool_limits(1, "blas")  # the workers fill the cores, and results must not depend on their number
    separator = settings.separator()
    if differing := [key for key, value in identity if settings.identity(separator)[key] != value]:
        raise BgmsepError(f"a worker has another {differing[0]} than this machine; make them the same and rerun")
    return separator
