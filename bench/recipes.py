"""The recipes released with the AVE-PM paper, written from their description, as baselines."""

import warnings

import librosa
import numpy as np
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning


def _stft(audio):
    return librosa.stft(audio, n_fft=2048, hop_length=512)


def _shares(magnitudes, template):
    """Rank-2 NMF from the template and a zero column: each component's share, and the first one's spectrum."""
    W = np.stack([template, np.zeros_like(template)], axis=1)
    H = np.random.default_rng(0).uniform(0.1, 1.1, (2, magnitudes.shape[1])).astype(magnitudes.dtype)
    model = NMF(2, init="custom")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        W = model.fit_transform(magnitudes, W=W, H=H)
    first, second = (np.outer(W[:, k], model.components_[k]) for k in range(2))
    total = first + second + 1e-10
    return first / total, second / total, W[:, 0]


def self_nmf(audio, rate, span):
    beside = max(audio[: span.start][-5 * rate :], audio[span.stop :][: 5 * rate], key=len)
    spectrum = _stft(audio)
    _, kept, _ = _shares(np.abs(spectrum), np.abs(_stft(beside)).mean(1))
    return librosa.istft(spectrum * kept, hop_length=512, length=len(audio))


def prepare_templates(recordings):
    """Done once, outside the timing."""
    return [np.abs(_stft(recording)) for recording in recordings]


def template_nmf(audio, templates):
    spectrum = _stft(audio)
    magnitudes = np.abs(spectrum)

    def cosine(template):
        a, b = magnitudes[:, : template.shape[1]], template[:, : magnitudes.shape[1]]
        return np.sum(a * b) / (np.linalg.norm(a) * np.linalg.norm(b))

    template = max(templates, key=cosine).mean(1)
    kept, _, fitted = _shares(magnitudes, template)
    limits = (0.3, 1) if np.corrcoef(fitted, template)[0, 1] > 0.5 else (0.1, 0.7)
    return librosa.istft(spectrum * kept.clip(*limits), hop_length=512, length=len(audio))


def lms(audio, template, taps=128, step=0.01):
    wanted, padded = np.resize(template, len(audio)), np.pad(audio, (taps - 1, 0))
    weights, output = np.zeros(taps), np.zeros(len(audio))
    for n in range(len(audio)):
        recent = padded[n : n + taps]
        output[n] = weights @ recent
        weights += step * (wanted[n] - output[n]) * recent
    return output
