"""Remove background music from audio and video, and keep everything else."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bgmsep.errors import BankError, BgmsepError, DeviceError, InputError, MediaError

if TYPE_CHECKING:
    from bgmsep.bank import Bank, Excerpt
    from bgmsep.dsp.block_filter import BlockLms
    from bgmsep.dsp.factorisation import nmf
    from bgmsep.dsp.metrics import sdr, si_sdr
    from bgmsep.dsp.sample_filters import Lms, Nlms
    from bgmsep.dsp.stft import Stft
    from bgmsep.pipeline.clean_file import Cleaned, clean_file
    from bgmsep.pipeline.detect_music import Detection, detect
    from bgmsep.pipeline.separate import Separation, separate, separate_many
    from bgmsep.support.findings import Findings, TrackMatch

__version__ = "0.1.0"

# Raise this whenever the same input, options and weights would give another output, as after a change to a method,
# the starter bank or the media layer. Folder jobs and avel then redo what they stored.
ALGORITHM_REVISION = 2

# Loaded on first use, so that importing bgmsep costs nothing.
_HOMES = {
    "bank": ("Bank", "Excerpt"),
    "dsp.block_filter": ("BlockLms",),
    "dsp.factorisation": ("nmf",),
    "dsp.metrics": ("sdr", "si_sdr"),
    "dsp.sample_filters": ("Lms", "Nlms"),
    "dsp.stft": ("Stft",),
    "support.findings": ("Findings", "TrackMatch"),
    "pipeline.separate": ("Separation", "separate", "separate_many"),
    "pipeline.clean_file": ("Cleaned", "clean_file"),
    "pipeline.detect_music": ("Detection", "detect"),
}

__all__ = [
    "Bank", "BankError", "BgmsepError", "BlockLms", "Cleaned", "Detection", "DeviceError", "Excerpt", "Findings",
    "InputError", "Lms", "MediaError", "Nlms", "Separation", "Stft", "TrackMatch",
    "clean_file", "detect", "nmf", "sdr", "separate", "separate_many", "si_sdr",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bgmsep.{module}"), name)
    raise AttributeError(f"module 'bgmsep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
