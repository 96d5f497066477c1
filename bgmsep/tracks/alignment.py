"""Check a candidate track against a clip's waveform, and find its exact offset and speed.

Only the phase of the cross-spectrum is used (as in GCC-PHAT), so equalisation and ducking do not
matter, and a loud event spoils no more than the cells it covers.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr

from bgmsep.bank.fingerprint import SKETCH_RATE
from bgmsep.bank.tracks import Candidate, Track, Tracks
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.dsp.stft import Stft

STFT = Stft(384)
FRAME_S = STFT.hop_samples / SKETCH_RATE
_BINS = np.arange(4, 324)  # 40 Hz to 3.4 kHz
_TURN = (np.pi * _BINS).astype(np.float32)  # each bin's phase advance over one hop
_DRIFTS = np.arange(-280, 281) * 25e-6  # the errors of speed that fingerprints leave
_UNCHANGED = 0.004  # a speed this near 1 is first tried as exactly 1
_CLOCK_ERROR = 6e-5  # a speed this near 1 must differ from it significantly, or it is exactly 1
_SIGNIFICANT = 3.5  # standard errors
_NEAR_S = 60  # how far a loop or cut too short to fingerprint is looked for
_OVERSAMPLING = 8


@dataclass(frozen=True)
class Alignment:
    tracks: Tracks
    track: Track
    offset_s: float  # the time in the track at the clip's first sample
    speed: float
    sharpness: float  # of the correlation's peak, in standard deviations
    agreement: np.ndarray  # (frames,): 1 where the phases agree in every bin, near 0 by chance


class Aligner:
    """Aligns tracks to one clip, given as its sketch."""

    def __init__(self, sketch: np.ndarray) -> None:
        self._sketch = sketch

    @cached_property
    def _phases(self) -> np.ndarray:
        return _phases(self._sketch)

    def check(self, tracks: Tracks, candidate: Candidate) -> Alignment:
        speed = 1.0 if abs(candidate.speed - 1) < _UNCHANGED else candidate.speed
        offset_s = candidate.offset_s + (candidate.speed - speed) * len(self._sketch) / SKETCH_RATE / 2
        return self._align(tracks, candidate.track, offset_s, speed, slice(None), search=True)

    def polish(self, found: Alignment, frames: np.ndarray) -> Alignment:
        """A second look at the flagged frames, now that they are lined up."""
        if abs(found.speed - 1) < _CLOCK_ERROR:
            offset_s = found.offset_s + (found.speed - 1) * float(np.flatnonzero(frames).mean()) * FRAME_S
            unchanged = self._align(found.tracks, found.track, offset_s, 1.0, frames, search=False, doubt=_SIGNIFICANT)
            if unchanged.speed == 1:
                return unchanged
        return self._align(found.tracks, found.track, found.offset_s, found.speed, frames, search=False)

    def scan(self, tracks: Tracks, track: Track) -> Alignment:
        """The best offset at the track's own speed, by correlating with all of it. Needs no fingerprint."""
        offset_s = _correlate(self._sketch, tracks, track, 0, track.duration_s)
        return self._align(tracks, track, offset_s, 1.0, slice(None), search=True)

    def rescan(self, found: Alignment, frames: slice) -> Alignment:
        """Where some frames lie in a track that other frames matched, as after a loop or a cut."""
        start, stop = frames.start * STFT.hop_samples, frames.stop * STFT.hop_samples
        part = soxr.resample(self._sketch[start:stop], SKETCH_RATE, SKETCH_RATE * found.speed, "LQ")
        at_s = _correlate(part, found.tracks, found.track, found.offset_s - _NEAR_S, found.offset_s + _NEAR_S)
        offset_s = at_s - start / SKETCH_RATE * found.speed
        return self._align(found.tracks, found.track, offset_s, found.speed, frames, search=False)

    def _align(
        self,
        tracks: Tracks,
        track: Track,
        offset_s: float,
        speed: float,
        frames: slice | np.ndarray,
        *,
        search: bool,
        doubt: float = 0.0,
    ) -> Alignment:
        start, samples = round(offset_s * SKETCH_RATE), len(self._sketch)
        part = tracks.sketch(track, start, int(samples * speed) + 64)
        part = part if speed == 1 else soxr.resample(part, SKETCH_RATE * speed, SKETCH_RATE, "MQ")
        cross = self._phases * _phases(part[:samples]).conj()  # (frames, bins)
        hops = np.arange(len(cross), dtype=np.float32)[:, None]
        drift = _search_drift(cross) if search else 0.0
        steady = cross * _phasor(-drift * hops * _TURN)
        lead, _ = _peak(steady[frames])
        steady *= _phasor(-lead / STFT.hop_samples * _TURN)
        agreeing = steady * _response(steady[frames]).conj()
        nudge = _drift_step(agreeing[frames], hops[frames], doubt)
        more_lead, sharpness = _peak(steady[frames] * _phasor(-nudge * hops[frames] * _TURN))
        offset_s = (start + (lead + more_lead) * speed) / SKETCH_RATE
        return Alignment(tracks, track, offset_s, speed * (1 + drift + nudge), sharpness, agreeing.real.mean(1))


def _correlate(part: np.ndarray, tracks: Tracks, track: Track, from_s: float, to_s: float) -> float:
    """The time in the track, within these bounds, at which a sketch fits best."""
    size = 1 << max(2 * len(part), 1 << 14).bit_length()
    first, last = (round(np.clip(seconds, 0, track.duration_s) * SKETCH_RATE) for seconds in (from_s, to_s))
    wanted, best = np.fft.rfft(part, size, norm="ortho").conj(), (0.0, 0)
    for start in range(first - len(part), last, size - len(part)):
        cross = np.fft.rfft(tracks.sketch(track, start, size), norm="ortho") * wanted
        magnitude = np.abs(cross)
        correlation = np.abs(
            np.fft.irfft(cross * (1 / (magnitude + 1e-3 * magnitude.mean() + 1e-30)))[: size - len(part)]
        )
        best = max(best, (float(correlation.max()), start + int(correlation.argmax())))
    return best[1] / SKETCH_RATE


def _phases(sketch: np.ndarray) -> np.ndarray:
    """Unit phasors (frames, bins), fading to zero where there is next to no sound."""
    spectrum = STFT.forward(sketch).T[:, _BINS[0] : _BINS[-1] + 1]
    magnitude = np.abs(spectrum)
    return spectrum * (1 / (magnitude + (0.03 * magnitude.mean() + 1e-20)))


def _phasor(angle: np.ndarray) -> np.ndarray:
    out = np.empty(angle.shape, np.complex64)
    out.real, out.imag = np.cos(angle), np.sin(angle)
    return out


def _search_drift(cross: np.ndarray) -> float:
    """A wrong speed turns each bin's phase at a rate proportional to its frequency: find that slope."""
    size, bins = max(512, 2 * len(cross)), 200
    rates = np.abs(np.fft.fft(cross[:, :bins].T, size, norm="ortho")) ** 2
    rates /= rates.mean(1, keepdims=True) + 1e-20
    lines = np.rint(_DRIFTS[:, None] * (_BINS[:bins] * size / 2)).astype(np.int64) % size
    return float(_DRIFTS[rates.ravel()[lines + size * np.arange(bins)].sum(1).argmax()])


def _peak(cross: np.ndarray) -> tuple[float, float]:
    """How many samples the clip is ahead, and how far the correlation's peak stands out."""
    size = STFT.window_samples * _OVERSAMPLING
    # The envelope ignores a constant phase shift, such as inverted polarity.
    envelope = np.abs(np.fft.ifft(cross.sum(0).conj(), size))
    best = int(envelope.argmax())
    lead = ((best + size // 2) % size - size // 2) / _OVERSAMPLING
    return lead, float(envelope[best] / (np.median(envelope) + 1e-20))


def _response(cross: np.ndarray) -> np.ndarray:
    """The phase that equalisation adds to each bin, judged mostly from its neighbours."""
    smooth = np.convolve(cross.sum(0), np.hanning(33).astype(np.float32), "same")
    return smooth / (np.abs(smooth) + 1e-20)


def _drift_step(agreeing: np.ndarray, hops: np.ndarray, doubt: float) -> float:
    """One Newton step on the speed, about the middle of the frames that agree; 0 if within `doubt` standard errors."""
    trust = moving_mean(agreeing.real.mean(1), 5).clip(0)
    time = hops[:, 0] - (trust @ hops[:, 0]) / (trust.sum() + 1e-20)
    curvature = (trust * time**2) @ agreeing.real @ _TURN**2
    slopes = trust * time * (agreeing.imag @ _TURN)  # each frame's part of the gradient
    if curvature <= 0 or abs(slopes.sum()) <= doubt * np.linalg.norm(slopes):
        return 0.0
    return float(np.clip(slopes.sum() / curvature, -1e-4, 1e-4))
