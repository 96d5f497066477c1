# The public names. Each is loaded on first use.
from .annotations import (
    AVE_PM_MASTER as AVE_PM_MASTER,
    Annotations as Annotations,
    Row as Row,
    ave_pm_classes as ave_pm_classes,
    name_key as name_key,
)
from .extras import require_extra as require_extra
from .files import (
    DRAFT_PATTERN as DRAFT_PATTERN,
    PathLike as PathLike,
    Snapshot as Snapshot,
    Sources as Sources,
    absolute as absolute,
    atomic as atomic,
    check_kind as check_kind,
    check_outputs as check_outputs,
    digest as digest,
    restrict as restrict,
    stamp as stamp,
    unused_name as unused_name,
)
from .findings import Span as Span
from .plugins import load_plugin as load_plugin
from .processes import run_each as run_each
from .progress import progress_bar as progress_bar
from .threads import prefetch as prefetch, usable_cores as usable_cores
