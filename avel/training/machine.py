"""The device and its precision."""

import torch

from avel.config import Training
from bgmsep.errors import DeviceError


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
