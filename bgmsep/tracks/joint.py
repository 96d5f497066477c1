"""Estimate the track that aligned clips share, and each one's event, together.

Each cell of clip i is X_i = g_i(t) H_i(f) M + E_i: the track M through the clip's own ducking and equalisation, plus
an event E_i ~ CN(0, v_i) that no other clip has. With A_i = g_i H_i and M ~ CN(0, u), expectation-maximisation repeats

    1/p = 1/u + Σ |A_i|² / v_i        M = p Σ conj(A_i) X_i / v_i        v_i = |X_i − A_i M|² + |A_i|² p

and refits H_i and g_i by weighted least squares. So each cell of the track comes from the clips whose events are
quiet there. X and M have a value for each bin, and all else has one for each band.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from bgmsep.backend.arrays import power
from bgmsep.dsp.smoothing import blur
from bgmsep.tracks.cells import CENTRES, TINY, energy, over_bands, over_frames, pool, spread
from bgmsep.tracks.witnesses import Testimony, Witness

_PASSES = 5
_FIRST_PASSES = 3  # of the equalisation alone
_CODEC_NOISE = 1e-3  # the least event assumed in a cell, as a share of its power
_DOUBT = 0.05  # the share of a cell that may be of the other kind than blind separation says
_INAUDIBLE = np.float32(1e-4)  # of the mean power: fainter cells say little about the gain
_BLUR = 0.12  # so that no cell sets its variance alone
_GAIN_REACH, _SLOW_REACH = 2, 12  # frames on each side
_STIFFNESS = 30.0  # draws a frame's gain to that of the seconds around it, against the frame's evidence
_OCTAVES = np.log2(CENTRES + 4, dtype=np.float32)
_NEARNESS = 1 / (1 + ((_OCTAVES[:, None] - _OCTAVES) / 1.5) ** 2) ** 2


class Model:
    """How one witness holds the track, in its own frames."""

    def __init__(self, witness: Witness, present: np.ndarray, whole: np.ndarray, votes: np.ndarray) -> None:
        self.spectrum, self.kept, self.frames = witness.spectrum, witness.kept, witness.frames
        flags = np.stack([present, whole & present, votes])[:, self.frames].astype(np.float32)
        self.present, self._teaches, self.votes = flags
        self.observed = pool(power(self.spectrum))
        around = _blur(self.observed)
        self._floor = _CODEC_NOISE * around + np.float32(1e-9)
        self.blind_variance = _blur(self.observed * self.kept**2) + 0.03 * self._floor
        self.variance = self.blind_variance + _DOUBT * around + self._floor  # v
        self.response, self.gain = np.ones(len(self.observed), np.complex64), self.present  # H and g

    @property
    def mixing(self) -> np.ndarray:
        """A."""
        return self.response[:, None] * self.gain

    @property
    def mixing_power(self) -> np.ndarray:
        return power(self.response)[:, None] * self.gain**2

    def start(self, reference: np.ndarray, is_known: np.ndarray) -> None:
        """Fit H to the track as known so far: in the cells that blind separation calls music, then those it cancels."""
        cross, theirs = pool(self.spectrum * reference.conj()), pool(power(reference))
        is_music, left = (1.05 - self.kept) ** 2 * (self._teaches * is_known), _blur(self.observed + theirs)
        for _ in range(_FIRST_PASSES):
            weight = is_music / (left + np.float32(1e-9))
            both, own, other = (over_bands(np.sum(weight * cells, 1)) for cells in (cross, self.observed, theirs))
            self.response = _flattest_response(both, own, other)
            product, predicted = (cross * self.response.conj()[:, None]).real, power(self.response)[:, None] * theirs
            left = _blur((self.observed - 2 * product + predicted).clip(0)) + 0.01 * self.observed

    def refit(self, conjugate: np.ndarray, expected: np.ndarray) -> None:
        """Update H, g and v, given conj(M) and E|M|² on the whole timeline."""
        cross, expected = pool(self.spectrum * conjugate[:, self.frames]), expected[:, self.frames]
        precision = self._teaches / self.variance
        target, gram = over_bands((cross * precision) @ self.gain), over_bands((precision * expected) @ self.gain**2)
        self.response = target / (gram + 1e-3)
        product, response_power = (cross * self.response.conj()[:, None]).real, power(self.response)[:, None]
        precision = self._teaches / (self.variance + _INAUDIBLE)
        evidence = np.stack([energy(precision * product), energy(precision * expected * response_power)])
        slow, near = over_frames(evidence, _SLOW_REACH), over_frames(evidence, _GAIN_REACH)
        gain = (near[0] + _STIFFNESS * slow[0] / (slow[1] + TINY)) / (near[1] + _STIFFNESS)
        self.gain = gain = gain.clip(0, 8) * self.present
        event = self.observed - gain * (2 * product - gain * response_power * expected)
        self.variance = _blur(event.clip(0)) + self._floor


class Joint:
    """The estimate: `track` is M (bins, frames), `prior` is u, and `models` has one for each witness."""

    def __init__(self, witnesses: Sequence[Witness], testimony: Testimony) -> None:
        self.models = list(map(Model, witnesses, testimony.present, testimony.whole, testimony.votes))
        self._shape = len(witnesses[0].spectrum), testimony.present.shape[1]
        self.prior: np.ndarray = self._start()
        for number in range(_PASSES + 1):
            self.track, precision = self.evidence(self.models)
            variance = 1 / (precision + 1 / self.prior)
            self.track *= spread(variance)
            if number < _PASSES:
                conjugate, expected = self.track.conj(), pool(power(self.track)) + variance
                for model in self.models:
                    model.refit(conjugate, expected)
                self.prior = _blur(expected) + np.float32(1e-12)

    def unshrunk(self) -> np.ndarray:
        """M with next to no prior, so that it also holds in full what blind separation kept of every clip."""
        total, precision = self.evidence(self.models)
        return total * spread(1 / (precision + 0.01 / self.prior))

    def evidence(self, models: Iterable[Model]) -> tuple[np.ndarray, np.ndarray]:
        """Σ conj(A) X / v for each bin, and Σ |A|² / v for each band, on the timeline."""
        total, precision = np.zeros(self._shape, np.complex64), np.zeros_like(self.prior)
        for model in models:
            weight = model.votes * model.gain / model.variance
            weighted = spread(weight * model.response.conj()[:, None])
            weighted *= model.spectrum
            total[:, model.frames] += weighted
            precision[:, model.frames] += weight * model.gain * power(model.response)[:, None]
        return total, precision

    def _start(self) -> np.ndarray:
        """Equalise each witness like those before it, and give u from what blind separation removed."""
        reference, is_known = np.zeros(self._shape, np.complex64), np.zeros(self._shape[1], bool)
        music, weight = np.zeros((2, len(self.models[0].response), self._shape[1]), np.float32)
        for model in self.models:
            there, known = reference[:, model.frames], is_known[model.frames]
            if np.any(known * model.present):
                model.start(there, known)
            if (new := ~known & (model.present > 0)).any():
                strength = power(model.response)
                inverse = model.response.conj() / (strength + 0.01 * np.median(strength) + TINY)
                there[:, new], known[new] = model.spectrum[:, new] * spread(inverse)[:, None], True
            music[:, model.frames] += model.observed * ((1 - model.kept) ** 2 + _DOUBT) * model.present
            weight[:, model.frames] += model.mixing_power
        return _blur(music / (weight + np.float32(1e-9))) + np.float32(1e-12)


def response_between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The smooth filter (bands,) that takes one spectrum nearest to another."""
    products = target * source.conj(), power(target), power(source)
    return _flattest_response(*(over_bands(pool(cells).sum(1)) for cells in products))


def _flattest_response(cross: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The filter between two noisy sounds, from each band's cross-power and powers.

    Its magnitude lies between the two regressions, which are far apart where an event fills a band (errors in
    variables). Within that range it follows the nearest bands that are coherent.
    """
    coherence = (np.abs(cross) / (np.sqrt(own) * np.sqrt(other) + TINY)).clip(1e-3, 1)
    level, slack = 0.5 * np.log((own + 1e-9) / (other + 1e-9)), -1.5 * np.log(coherence.clip(0.25))
    weight = _NEARNESS[: len(cross), : len(cross)] * (coherence**2 / (1.02 - coherence**2)) ** 2
    flattest = (weight @ level / weight.sum(1)).clip(level - slack, level + slack)
    return cross / (np.abs(cross) + TINY) * np.exp(flattest)


def _blur(cells: np.ndarray) -> np.ndarray:
    return blur(cells, _BLUR, _BLUR)
