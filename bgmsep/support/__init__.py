"""Files, threads, processes, plugins and tables: what every layer needs, and what avel shares."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bgmsep.support.annotations import AVE_PM_MASTER, Annotations, Row, ave_pm_classes, name_key
    from bgmsep.support.extras import require_extra
    from bgmsep.support.files import (
        DRAFT_PATTERN,
        PathLike,
        Snapshot,
        Sources,
        absolute,
        atomic,
        check_kind,
        check_outputs,
        digest,
        restrict,
        stamp,
        unused_name,
    )  # fmt: skip
    from bgmsep.support.findings import Span
    from bgmsep.support.plugins import load_plugin
    from bgmsep.support.processes import run_each
    from bgmsep.support.progress import progress_bar
    from bgmsep.support.threads import prefetch, usable_cores

__all__ = [
    "AVE_PM_MASTER", "DRAFT_PATTERN", "Annotations", "PathLike", "Row", "Snapshot", "Sources", "Span",
    "absolute", "atomic", "ave_pm_classes", "check_kind", "check_outputs", "digest", "load_plugin", "name_key",
    "prefetch", "progress_bar", "require_extra", "restrict", "run_each", "stamp", "unused_name", "usable_cores",
]  # fmt: skip

_MODULES = ("files", "findings", "extras", "progress", "threads", "plugins", "annotations", "processes")


def __getattr__(name: str) -> Any:
    """Loaded on first use, the lightest modules first, so that `--help` stays instant."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
