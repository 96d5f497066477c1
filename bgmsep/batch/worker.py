"""What a worker does with one file. Workers write only drafts; the parent gives them their names."""

import inspect
import threading
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from threadpoolctl import threadpool_limits

import bgmsep
from bgmsep.errors import BgmsepError
from bgmsep.pipeline.clean_file import Cleaned, Job, write_drafts
from bgmsep.pipeline.separator import Separator
from bgmsep.support.files import Snapshot, digest, draft_beside, drafts_owned_by, writing

if TYPE_CHECKING:
    from bgmsep.batch.gpu_server import SharedEngine

_loading = threading.Lock()  # a Dask worker's threads share one separator


@dataclass(frozen=True)
class Settings:
    """The options that hold for every file; small, so that they travel with each task."""

    method: str = "auto"
    bank: Path | None = None
    reference: tuple[Path, ...] = ()
    strength: float = 1.0
    prior: bool | str | Path = True
    device: str = "auto"
    all_music: bool = False

    @property
    def files(self) -> list[Path]:
        """The inputs that these settings name."""
        return [path for path in (self.bank, *self.reference, self.prior) if isinstance(path, Path)]

    def separator(self, threads: int = 1) -> Separator:
        return Separator(**asdict(self), threads=threads)

    def identity(self, separator: Separator) -> dict[str, Any]:
        """All that decides the result, with files as hashes of their content."""
        guide = separator.guide
        return {
            "version": bgmsep.__version__,
            "revision": bgmsep.ALGORITHM_REVISION,
            "method": self.method,
            "plugin": _plugin_digest(separator.method),
            "strength": self.strength,
            "prior": guide.prior and guide.prior.digest,
            "bank": guide.bank and guide.bank.digest,
            "reference": " ".join(map(digest, self.reference)) or None,
            "all_music": self.all_music,
        }


def _plugin_digest(method: object) -> str | None:
    """The hash of the module that defines a method from another package."""
    module = inspect.getmodule(method)
    is_plugin = module and module.__name__.partition(".")[0] != "bgmsep"
    file = Path(getattr(module, "__file__", None) or "")
    return digest(file) if is_plugin and file.is_file() else None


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
    draft_owner: str
    engine: "SharedEngine | None" = None

    def outputs(self, job: Job) -> list[Path]:
        return [*job.outputs, plot_name(job.output)] if self.plot else job.outputs

    def __call__(self, job: Job) -> Done:
        with _loading:
            separator = _separator(
                replace(self.settings, device="cpu") if self.engine else self.settings, self.identity
            )
        separator = self.engine.behind(separator) if self.engine else separator
        source = Snapshot.of(job.source)
        with drafts_owned_by(self.draft_owner):
            cleaned, drafts = write_drafts(job, separator)
            if self.plot:
                from bgmsep.report.figure import draw

                with writing(plot := plot_name(job.output), *drafts.values()):
                    picture = draw(job, drafts[job.output], "png")
                    drafts[plot] = draft_beside(plot, like=job.source)
                    drafts[plot].write_bytes(picture)
        with writing(job.output, *drafts.values()):
            source_digest = digest(job.source)
            source.check()  # so the hash, the sound and the picture are all of one file
            hashed = {output: (draft, digest(draft)) for output, draft in drafts.items()}
        return Done(cleaned, source.stamp, source_digest, hashed)


def plot_name(output: Path) -> Path:
    return output.with_suffix(".png")


@lru_cache(maxsize=1)
def _separator(settings: Settings, identity: tuple[tuple[str, Any], ...]) -> Separator:
    """Loaded once for each worker, bank and all."""
    threadpool_limits(1, "blas")  # the workers fill the cores, and results must not depend on their number
    separator = settings.separator()
    own = settings.identity(separator)
    if differing := [key for key, value in identity if own.get(key) != value]:
        raise BgmsepError(f"a worker has another {differing[0]} than this machine; make them the same and rerun")
    return separator
