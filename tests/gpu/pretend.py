"""A device that batches as a GPU does, on `array_api_strict`, and counts what would cost a GPU time."""

import os
import sys
from collections import Counter

import array_api_strict as strict
import numpy as np

from bgmsep.backend.devices import Device

CARD = strict.Device("device1")  # NumPy cannot read arrays that are here


class Pretend(Device):
    def __init__(self, room=1 << 40):
        self.room = room

    def batch_bytes(self):
        return self.room

    def upload(self, array):
        return strict.asarray(array, device=CARD, copy=True)


class Watched(Pretend):
    """Has passed its check. It notes in `folder` which processes open it, and can be made to give a wrong result."""

    uploads = releases = 0
    gain, fault = 1.0, None

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.record().write_text("agrees")

    def record(self):
        return self.folder / "record.txt"

    def problem(self):
        (self.folder / f"{os.getpid()}.pid").touch()
        return self.fault

    def opened_by(self):
        return {int(path.stem) for path in self.folder.glob("*.pid")}

    def upload(self, array):
        self.uploads += 1
        return super().upload(self.gain * array)

    def release(self):
        self.releases += 1


def count_traffic(monkeypatch):
    """Uploads; downloads; and waits, for a value or for a result whose size depends on values."""
    traffic, array = Counter(), type(strict.asarray(0))

    def count(owner, name, kind, applies=lambda *arguments: True):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            is_ours = sys._getframe(1).f_globals["__name__"].startswith(("bgmsep", "tests"))
            traffic.update([kind] * bool(is_ours and applies(*arguments)))
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    count(strict, "asarray", "uploads", lambda values: isinstance(values, np.ndarray | list | tuple))
    count(array, "__dlpack__", "downloads")
    for name in ("__bool__", "__float__", "__int__", "__index__", "__complex__"):
        count(array, name, "waits")
    for name in ("nonzero", "repeat", "unique_values", "unique_counts", "unique_inverse", "unique_all"):
        count(strict, name, "waits")
    for name in ("__getitem__", "__setitem__"):
        count(array, name, "waits", lambda self, key, *value: isinstance(key, array) and key.dtype == strict.bool)
    return traffic
