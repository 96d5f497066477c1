"""Solo instruments for `avel synth --instruments`: random tunes, played by FluidSynth in random rooms.

Each split has a soundfont of its own, so no tune and no sampled note is in two splits.
"""

import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from bgmsep.synthetic import sounds

# Debian's fluid-soundfont-gm, csound-soundfont and timgm6mb-soundfont.
SOUNDFONTS = {"train": "FluidR3_GM", "validation": "sf_GMbank", "test": "TimGM6mb"}
# The General MIDI program, its middle note, and whether it plays chords. Each is, or is like, a class of AVE-PM.
INSTRUMENTS = {
    "piano": (0, 60, True),
    "guitar": (24, 55, True),
    "harp": (46, 62, True),
    "koto": (107, 62, False),
    "kalimba": (108, 69, False),
    "cello": (42, 48, False),
    "flute": (73, 76, False),
    "harmonica": (22, 67, False),
    "shanai": (111, 69, False),
}
SECONDS = 12
_TICKS = 120  # in a second
_MAJOR = (0, 2, 4, 5, 7, 9, 11)


def write_performances(folder, counts):
    """`counts` is each split's performances of every instrument."""
    for font, (split, soundfont) in enumerate(SOUNDFONTS.items()):
        for name, instrument in INSTRUMENTS.items():
            rng = np.random.default_rng([font, instrument[0]])
            tunes = [_tune(rng, *instrument[1:]) for _ in range(counts[split])]
            (folder / split / name).mkdir(parents=True)
            for number, take in enumerate(_play(soundfont, instrument[0], tunes)):
                sound = sounds.reverberate(rng, take, rng.uniform(0.05, 0.5))
                soundfile.write(folder / split / name / f"{number}.flac", 0.9 * sound / abs(sound).max(), sounds.RATE)


def _tune(rng, middle, has_chords):
    """(first tick, last tick, note, velocity) of a random walk on a scale."""
    key, beat = middle + rng.integers(-5, 6), rng.integers(18, 45)
    scale = [key + 12 * octave + step for octave in range(-2, 2) for step in _MAJOR]
    notes, tick, degree = [], 0, 14
    while tick < SECONDS * _TICKS:
        end = min(tick + beat * rng.choice([1, 1, 1, 2, 2, 4]), SECONDS * _TICKS)
        degree, root = np.clip(degree + rng.integers(-3, 4), 9, 21), rng.integers(3, 8)
        chord = scale[root : root + 5 : 2] if has_chords and rng.random() < 0.4 else []
        notes += [(tick, end, note, rng.integers(65, 115)) for note in (scale[degree], *chord)]
        tick = end
    return notes


def _play(soundfont, program, tunes):
    """One after another, with a rest for each to die away in."""
    period_s, messages = SECONDS + 2, []
    for number, tune in enumerate(tunes):
        start = number * period_s * _TICKS
        for first, last, note, velocity in tune:
            messages += [(start + first, (0x90, note, velocity)), (start + last, (0x80, note, 0))]
    track, now = bytearray([0, 0xC0, program]), 0
    for tick, message in sorted(messages):
        high, low = divmod(tick - now, 128)  # a delay is written seven bits to a byte
        track += bytes([0x80 | high, low, *message])
        now = tick
    track += b"\x00\xff\x2f\x00"
    with tempfile.TemporaryDirectory() as scratch:
        midi, wav = Path(scratch, "tunes.mid"), Path(scratch, "tunes.wav")
        midi.write_bytes(struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, _TICKS // 2, b"MTrk", len(track)) + track)
        font = Path(f"/usr/share/sounds/sf2/{soundfont}.sf2").resolve(strict=True)  # or FluidSynth would use another
        options = f"-niq -R 0 -C 0 -g 0.8 -r {sounds.RATE} -o synth.dynamic-sample-loading=1".split()
        subprocess.run(["fluidsynth", *options, "-F", wav, font, midi], check=True, capture_output=True)
        sound = soundfile.read(wav, dtype="float32")[0].mean(1)
    return [sound[number * period_s * sounds.RATE :][: SECONDS * sounds.RATE] for number in range(len(tunes))]
