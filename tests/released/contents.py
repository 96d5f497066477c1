"""What the files in 0.1.0.tar.xz were made from. It is all synthetic, and needs nothing of bgmsep."""

import hashlib
import zlib

import numpy as np

RATE = 8000
ENTRIES = [
    ("dog/1.mp4", "100-aa", ("Ann", "event", "dog", 1.25, 4.5, True, False)),
    ("dog/1.mp4", "100-aa", ("Zoë", "event", "dog", 1.5, 4.75, True, True)),
    ("saw/2.mp4", "200-bb", ("Ann", "none", "", 0.0, 0.0, False, False)),
]
SCORES = [
    ("all clips", "aveln", "original", 4, 50.0, 2.5, None, None, None, [47.5, 52.5], 70.0),
    ("all clips", "aveln", "cleaned", 4, 60.0, 5.0, 10.0, 2.5, 17.5, [55.0, 65.0], None),
]


def pattern(name, shape):
    """Weights that differ by name and position, are exact in half precision, and repeat so that they compress."""
    steps = (np.arange(np.prod(shape, dtype=int)) * 37 + zlib.crc32(name.encode())) % 101
    return ((steps - 50) / 1024).astype(np.float32).reshape(shape)


def template_hashes(bank):
    return {label: hashlib.sha256(own.astype("<f4").tobytes()).hexdigest() for label, own in bank.templates.items()}


def tone(hz, seconds):
    return np.float32(0.5 * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE))


def tune():
    """Four seconds of decaying two-note chords, at a peak of 0.5."""
    notes = [220 * 2 ** (step * 7 % 19 / 12) for step in range(20)]
    sound = np.concatenate([(tone(hz, 0.2) + tone(2.5 * hz, 0.2)) * np.linspace(1, 0, RATE // 5) for hz in notes])
    return np.float32(0.5 * sound / np.abs(sound).max())


def features():
    """One clip's sound and pictures, for the checkpoint."""
    return 20 * pattern("sound", (1, 10, 4)), 20 * pattern("pictures", (1, 10, 2, 3))
