"""Remove background music from audio and video, and keep everything else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bgmsep.errors import BankError, BgmsepError, DeviceError, InputError, MediaError

if TYPE_CHECKING:
    from bgmsep.bank import Bank, Excerpt, sound_digest
    from bgmsep.batch.clean_many import clean_many
    from bgmsep.batch.folder_job import FolderJob
    from bgmsep.batch.manifest import Manifest
    from bgmsep.dsp.block_filter import BlockLms
    from bgmsep.dsp.channels import downmix
    from bgmsep.dsp.factorisation import nmf
    from bgmsep.dsp.metrics import sdr, si_sdr
    from bgmsep.dsp.sample_filters import Lms, Nlms
    from bgmsep.dsp.stft import Stft
    from bgmsep.pipeline.clean_file import Cleaned, clean_file
    from bgmsep.pipeline.detect_music import Detection, detect
    from bgmsep.pipeline.job import Job
    from bgmsep.pipeline.options import Options
    from bgmsep.pipeline.recording import Recording
    from bgmsep.pipeline.separate import Separation, separate, separate_many
    from bgmsep.pipeline.separator import Separator
    from bgmsep.support.findings import Findings, TrackMatch

__version__ = "0.1.0"

# Raise this whenever the same input, options and weights would give another output, as after a change to a method,
# the starter bank or the media layer. Folder jobs and avel then redo what they stored.
ALGORITHM_REVISION = 2

# Loaded on first use, so that importing bgmsep costs nothing.
_HOMES = {
    "bank": ("Bank", "Excerpt", "sound_digest"),
    "batch.clean_many": ("clean_many",),
    "batch.folder_job": ("FolderJob",),
    "batch.manifest": ("Manifest",),
    "dsp.channels": ("downmix",),
    "dsp.block_filter": ("BlockLms",),
    "dsp.factorisation": ("nmf",),
    "dsp.metrics": ("sdr", "si_sdr"),
    "dsp.sample_filters": ("Lms", "Nlms"),
    "dsp.stft": ("Stft",),
    "pipeline.clean_file": ("Cleaned", "clean_file"),
    "pipeline.detect_music": ("Detection", "detect"),
    "pipeline.job": ("Job",),
    "pipeline.options": ("Options",),
    "pipeline.recording": ("Recording",),
    "pipeline.separate": ("Separation", "separate", "separate_many"),
    "pipeline.separator": ("Separator",),
    "support.findings": ("Findings", "TrackMatch"),
}

__all__ = [
    "ALGORITHM_REVISION", "Bank", "BankError", "BgmsepError", "BlockLms", "Cleaned", "Detection", "DeviceError",
    "Excerpt", "Findings", "FolderJob", "InputError", "Job", "Lms", "Manifest", "MediaError", "Nlms", "Options",
    "Recording", "Separation", "Separator", "Stft", "TrackMatch", "clean_file", "clean_many", "detect", "downmix",
    "nmf", "sdr", "separate", "separate_many", "si_sdr", "sound_digest",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bgmsep.{module}"), name)
    raise AttributeError(f"module 'bgmsep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
