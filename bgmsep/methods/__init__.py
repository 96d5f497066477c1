"""Separation methods: functions of `Clips` and a `Guide`, declared as `bgmsep.methods` entry points.

The network (models/unet.py) makes the mask, `predict` adds the music activity, and `mask_music` applies both.
"""

from bgmsep.methods.interface import Clips, Estimate, Guide, Method
from bgmsep.methods.masking import mask_music
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.support.plugins import load_plugin, plugin_names

__all__ = [
    "Clips", "Estimate", "Guide", "Method", "load_method", "mask_music", "method_names", "no_music", "predict", "report"
]  # fmt: skip


def method_names() -> list[str]:
    """The installed methods, without importing them.

    >>> "self-nmf" in method_names()
    True
    """
    return plugin_names("bgmsep.methods")


def load_method(name: str) -> Method:
    """The function that is installed as `name`.

    >>> result = bgmsep.separate(np.ones(44100), 44100, load_method("neural"))
    """
    return load_plugin("bgmsep.methods", name)
