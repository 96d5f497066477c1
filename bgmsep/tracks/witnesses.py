"""Compare aligned clips by their phase: where each holds the common sound, and which are copies of each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bgmsep.tracks.cells import TINY, over_bands, over_frames, pool, spread

_TELLING_BINS = 320  # in which clips are compared: up to 3.4 kHz
_SAME_FOREGROUND = 0.8  # the agreement of two foregrounds from which the clips are copies
_AGREEING = 0.05  # the phase agreement over half a second from which two clips hold the same sound
_HIDDEN_FRAMES = 12  # on each side: a gap in the agreement that a loud event explains
_WINDOW_REACH, _SLACK = 0.8, 0.05  # in frames: on each side of a centre, and what may be missing of that


@dataclass(frozen=True)
class Witness:
    """One channel of a clip, on a timeline that it shares with others."""

    spectrum: np.ndarray  # (bins, frames), with a mean power near 1
    kept: np.ndarray  # (bands, frames): the share of each cell's magnitude that blind separation kept
    start: float = 0.0  # where its sound starts and ends on the timeline, in frames
    end: float = np.inf

    @property
    def frames(self) -> slice:
        return slice(int(self.start), int(self.start) + self.spectrum.shape[1])


@dataclass(frozen=True)
class Testimony:
    """Which witnesses bear each other out, in the frames of the timeline."""

    present: np.ndarray  # (witnesses, frames): it holds a sound that another, which is no copy of it, also holds
    covers: np.ndarray  # (witnesses, witnesses, frames): the second has all of the frame that the first has
    copies: np.ndarray  # (witnesses, witnesses): the two have one foreground; so has each with itself

    @property
    def whole(self) -> np.ndarray:
        """(witnesses, frames): no other has more of the frame, as one has where a file starts or ends."""
        return np.all(self.covers | ~self.present[:, None], axis=0)

    @property
    def votes(self) -> np.ndarray:
        """Where each is evidence. The later of two copies is not: they would outvote the rest, event and all."""
        able = self.present & self.whole
        return able & ~(np.tril(self.copies, -1) @ able)

    @property
    def supports(self) -> np.ndarray:
        """(witnesses, witnesses, frames): the second is independent evidence for the first."""
        return self.present[:, None] & self.votes & ~self.copies[..., None]

    def of(self, numbers: list[int]) -> "Testimony":
        pairs = np.ix_(numbers, numbers)
        return Testimony(self.present[numbers], self.covers[pairs], self.copies[pairs])


def compare(witnesses: Sequence[Witness], frames: int) -> Testimony:
    """Each witness should overlap an earlier one."""
    bins = min(len(witnesses[0].spectrum), _TELLING_BINS)
    phases = np.zeros((frames, len(witnesses), bins), np.complex64)
    foregrounds, inside = np.zeros(phases.shape, np.float32), np.zeros((len(witnesses), frames), bool)
    consensus = np.zeros((bins, frames), np.complex64)
    for number, witness in enumerate(witnesses):
        magnitude = np.abs(low := witness.spectrum[:bins])
        own = low * (1 / (magnitude + (1e-2 * magnitude.mean() + TINY)))
        if number:  # undo its equalisation
            usual = over_bands(pool(consensus[:, witness.frames] * own.conj()).sum(1), least=6)
            own *= spread(usual / (np.abs(usual) + TINY))[:, None]
        consensus[:, witness.frames] += own
        phases[witness.frames, number], inside[number, witness.frames] = own.T, True
        foregrounds[witness.frames, number] = (magnitude * spread(witness.kept**2)[:bins]).T

    both = inside[:, None] & inside
    agreeing = agreeing_frames(_products(phases) / bins, both)
    phases *= foregrounds
    products = _products(phases)
    powers = np.sum(np.diagonal(products).T[:, None] * agreeing, axis=-1)
    copies = np.sum(products * agreeing, axis=-1) > _SAME_FOREGROUND * np.sqrt(powers) * np.sqrt(powers.T)
    copies |= np.eye(len(witnesses), dtype=bool)
    starts = np.maximum([[witness.start] for witness in witnesses], np.arange(frames) - _WINDOW_REACH)
    ends = np.minimum([[witness.end] for witness in witnesses], np.arange(frames) + _WINDOW_REACH)
    covers = (starts <= starts[:, None] + _SLACK) & (ends >= ends[:, None] - _SLACK)
    return Testimony(np.any(agreeing & ~copies[..., None], axis=1), covers, copies)


def agreeing_frames(cosines: np.ndarray, inside: np.ndarray, least: float = _AGREEING) -> np.ndarray:
    """The frames, of those `inside` two clips, in which they hold the same sound, given their phases' mean cosine."""
    flags = over_frames(cosines, 5) > least
    return inside & (over_frames(over_frames(flags, _HIDDEN_FRAMES) == 0, _HIDDEN_FRAMES) == 0)


def _products(rows: np.ndarray) -> np.ndarray:
    """Complex (frames, witnesses, bins) to the real inner products (witnesses, witnesses, frames)."""
    pairs = rows.view(np.float32)
    return np.moveaxis(pairs @ pairs.mT, 0, -1)
