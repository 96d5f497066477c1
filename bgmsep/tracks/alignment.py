"""Check a candidate track against a clip's waveform, and find its exact offset and speed.

Only the phase of the cross-spectrum is used (GCC-PHAT; Knapp and Carter, 1976), so equalisation and ducking do not
matter, and a loud event spoils no more than the cells it covers.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr

from bgmsep.bank.fingerprint import MONO_RATE
from bgmsep.bank.tracks import Candidate, Track, Tracks
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.dsp.stft import Stft

STFT = Stft(384)
FRAME_S = STFT.hop_samples / MONO_RATE
TELLING = slice(4, 324)  # the bins that are compared: 40 Hz to 3.4 kHz
_BINS = np.arange(TELLING.start, TELLING.stop)
_PHASE_PER_HOP = (np.pi * _BINS).astype(np.float32)  # each bin's phase advance over one hop
_DRIFTS = np.arange(-280, 281) * 25e-6  # the errors of speed that fingerprints leave
_UNCHANGED = 0.004  # a speed this near 1 is first tried as exactly 1
_CLOCK_ERROR = 1.5e-4  # a speed this near 1 must differ from it significantly, or it is exactly 1
_SIGNIFICANT = 3.5  # standard errors
_NEAR_S = 60  # how far a loop or cut too short to fingerprint is looked for
_OVERSAMPLING = 8
SHARP = 9.0  # the sharpness that confirms a match; unrelated recordings reach about 5
_ALL = slice(None)
_Frames = slice | np.ndarray


@dataclass(frozen=True)
class Alignment:
    tracks: Tracks
    track: Track
    offset_s: float  # the time in the track at the clip's first sample
    speed: float
    sharpness: float  # of the correlation's peak, in standard deviations
    agreement: np.ndarray  # (frames,): 1 where the phases agree in every bin, near 0 by chance
    ripple: float  # how far the phase response jumps from bin to bin: near 0 unless the track played in a room


@dataclass(frozen=True)
class Aligner:
    """Aligns tracks to one clip, given in mono at 8 kHz."""

    mono_8k: np.ndarray

    @cached_property
    def _phases(self) -> np.ndarray:
        return _phases(self.mono_8k)

    def check(self, tracks: Tracks, candidate: Candidate) -> Alignment:
        return self._align(tracks, candidate.track, *self._snapped(candidate))

    def check_unchanged(self, tracks: Tracks, candidate: Candidate) -> Alignment | None:
        """A third of the work of `check` and `refine`, but None unless the speed is exactly 1."""
        offset_s, speed = self._snapped(candidate)
        if speed != 1:
            return None
        found = self._align(tracks, candidate.track, offset_s, speed, slice(0, None), sigmas=_SIGNIFICANT)
        return found if found.speed == 1 else None

    def _snapped(self, candidate: Candidate) -> tuple[float, float]:
        speed = 1.0 if abs(candidate.speed - 1) < _UNCHANGED else candidate.speed
        return candidate.offset_s + (candidate.speed - speed) * len(self.mono_8k) / MONO_RATE / 2, speed

    def refine(self, found: Alignment, frames: np.ndarray) -> Alignment:
        """Refine the offset and speed on the flagged frames alone."""
        if abs(found.speed - 1) < _CLOCK_ERROR:
            offset_s = found.offset_s + (found.speed - 1) * float(np.flatnonzero(frames).mean()) * FRAME_S
            unchanged = self._align(found.tracks, found.track, offset_s, 1.0, frames, sigmas=_SIGNIFICANT)
            if unchanged.speed == 1 and unchanged.agreement[frames].sum() > 0.95 * found.agreement[frames].sum():
                return unchanged
        return self._align(found.tracks, found.track, found.offset_s, found.speed, frames)

    def scan(self, tracks: Tracks, track: Track) -> Alignment:
        """The best offset at the track's own speed, by correlating with all of it. Needs no fingerprint."""
        offset_s = _correlate(self.mono_8k, tracks, track, 0, track.duration_s)
        return self._align(tracks, track, offset_s, 1.0)

    def rescan(self, found: Alignment, frames: slice) -> Alignment:
        """Where some frames lie in a track that other frames matched, as after a loop or a cut."""
        start, stop = frames.start * STFT.hop_samples, frames.stop * STFT.hop_samples
        part = soxr.resample(self.mono_8k[start:stop], MONO_RATE, MONO_RATE * found.speed, "LQ")
        at_s = _correlate(part, found.tracks, found.track, found.offset_s - _NEAR_S, found.offset_s + _NEAR_S)
        offset_s = at_s - start / MONO_RATE * found.speed
        return self._align(found.tracks, found.track, offset_s, found.speed, frames)

    def _align(
        self, tracks: Tracks, track: Track, offset_s: float, speed: float, frames: _Frames = _ALL, sigmas: float = 0.0
    ) -> Alignment:
        """Correct a rough offset and speed from these frames. With all of them, the speed is searched for widely."""
        start, samples = round(offset_s * MONO_RATE), len(self.mono_8k)
        part = tracks.mono_8k(track, start, int(samples * speed) + 64)
        part = part if speed == 1 else soxr.resample(part, MONO_RATE * speed, MONO_RATE, "MQ")
        cross = self._phases * _phases(part[:samples]).conj()  # (frames, bins)
        hops = np.arange(len(cross), dtype=np.float32)[:, None]
        drift = _search_drift(cross) if frames is _ALL else 0.0
        steady = _undrifted(cross, drift, hops)
        lag, _ = _peak(steady[frames])
        steady *= _phasor(-lag / STFT.hop_samples * _PHASE_PER_HOP)
        agreeing = steady * _response(steady[frames]).conj()
        correction = _drift_step(agreeing[frames], hops[frames], sigmas)
        more_lag, sharpness = _peak(_undrifted(steady[frames], correction, hops[frames]))
        offset_s = (start + (lag + more_lag) * speed) / MONO_RATE
        speed *= 1 + drift + correction
        return Alignment(tracks, track, offset_s, speed, sharpness, agreeing.real.mean(1), _ripple(agreeing[frames]))


def _correlate(part: np.ndarray, tracks: Tracks, track: Track, from_s: float, to_s: float) -> float:
    """The time in the track, within these bounds, at which `part` (8 kHz) fits best, by GCC-PHAT."""
    size = 1 << max(2 * len(part), 1 << 14).bit_length()
    first, last = (round(np.clip(seconds, 0, track.duration_s) * MONO_RATE) for seconds in (from_s, to_s))
    wanted, best = np.fft.rfft(part, size, norm="ortho").conj(), (0.0, 0)
    for start in range(first - len(part), last, size - len(part)):
        cross = np.fft.rfft(tracks.mono_8k(track, start, size), norm="ortho") * wanted
        magnitude = np.abs(cross)
        whitened = cross * (1 / (magnitude + 1e-3 * magnitude.mean() + 1e-30))
        correlation = np.abs(np.fft.irfft(whitened)[: size - len(part)])
        best = max(best, (float(correlation.max()), start + int(correlation.argmax())))
    return best[1] / MONO_RATE


def _phases(mono_8k: np.ndarray) -> np.ndarray:
    """Unit phasors (frames, bins), fading to zero where there is next to no sound."""
    spectrum = STFT.forward(mono_8k).T[:, TELLING]
    magnitude = np.abs(spectrum)
    return spectrum * (1 / (magnitude + (0.03 * magnitude.mean() + 1e-20)))


def _phasor(angle: np.ndarray) -> np.ndarray:
    out = np.empty(angle.shape, np.complex64)
    out.real, out.imag = np.cos(angle), np.sin(angle)
    return out


def _undrifted(cross: np.ndarray, drift: float, hops: np.ndarray) -> np.ndarray:
    return cross * _phasor(-drift * hops * _PHASE_PER_HOP) if drift else cross


def _search_drift(cross: np.ndarray) -> float:
    """The speed error ε, which turns bin k's phase by πkε a hop: the strongest such line in an FFT over time."""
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
    lag = ((best + size // 2) % size - size // 2) / _OVERSAMPLING
    return lag, float(envelope[best] / (np.median(envelope) + 1e-20))


def _response(cross: np.ndarray) -> np.ndarray:
    """The phase that equalisation adds to each bin, judged mostly from its neighbours."""
    smooth = np.convolve(cross.sum(0), np.hanning(33).astype(np.float32), "same")
    return smooth / (np.abs(smooth) + 1e-20)


def _ripple(agreeing: np.ndarray) -> float:
    """The mean squared tangent of each bin's phase about the smooth response, or 0 if that is within chance.

    It is a product of two sums over alternate 0.3 s blocks, whose errors from the event average out.
    """
    is_first = np.arange(len(agreeing)) // 6 % 2 == 0
    first, second = agreeing[is_first].sum(0), agreeing[~is_first].sum(0)
    products = first.imag * second.imag
    evened = np.sign(products) * np.abs(products) ** 0.25  # or a few loud partials would decide alone
    is_significant = evened.sum() > _SIGNIFICANT * np.linalg.norm(evened)
    return float(products.sum() / (abs(first.real @ second.real) + 1e-20)) if is_significant else 0.0


def _drift_step(agreeing: np.ndarray, hops: np.ndarray, sigmas: float) -> float:
    """One Newton step on the speed, about the middle of the frames that agree; 0 within `sigmas` standard errors."""
    weight = moving_mean(agreeing.real.mean(1), 5).clip(0)
    time = hops[:, 0] - (weight @ hops[:, 0]) / (weight.sum() + 1e-20)
    curvature = (weight * time**2) @ agreeing.real @ _PHASE_PER_HOP**2
    slopes = weight * time * (agreeing.imag @ _PHASE_PER_HOP)  # each frame's part of the gradient
    if curvature <= 0 or abs(slopes.sum()) <= sigmas * np.linalg.norm(slopes):
        return 0.0
    return float(np.clip(slopes.sum() / curvature, -1e-4, 1e-4))
