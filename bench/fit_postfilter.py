"""Fit the perceptron of bgmsep/tracks/postfilter.py to synthetic mixtures of the corpus's training split.

    python -m bench.fit_postfilter [--corpus FOLDER] [--prior WEIGHTS]

It writes bgmsep/tracks/postfilter.npz. One of its inputs is the network's mask, so run it after changing the network.
"""

from itertools import pairwise

import numpy as np
import soxr
import torch
from scipy import signal

import bgmsep
from bench.mixtures import RATE, Corpus, corpus_parser, mixed, mono
from bgmsep.backend.arrays import power
from bgmsep.dsp.bands import BAND_WIDTHS
from bgmsep.tracks import postfilter
from bgmsep.tracks.cells import analyse, pool
from bgmsep.tracks.joint import Joint
from bgmsep.tracks.survey import kept_share
from bgmsep.tracks.witnesses import Witness, compare

SAMPLES, STFT = 7 * RATE, bgmsep.Stft.for_rate(RATE)
GROUP_SIZES = (2, 2, 2, 2, 3, 4)
CELLS = 2500  # drawn from each clip
HIDDEN = (48, 24)
LEAK_COST = 1.0  # error that comes from a partner's event counts once, and this many times again
STEPS, BATCH = 6000, 2048


def varied(paths, rng):
    """At another speed and tilt, as the network knows these recordings."""
    needed = int(SAMPLES * (speed := 2 ** rng.uniform(-0.7, 0.5))) + 64
    sound = np.hstack([mono(paths[index]) for index in rng.integers(len(paths), size=2)])
    sound = sound.take(rng.integers(len(sound)) + np.arange(needed), mode="wrap")
    sound = soxr.resample(sound, RATE * speed, RATE, "LQ")[:SAMPLES] + 1e-6 * rng.standard_normal(SAMPLES)
    sound = signal.lfilter([1], [1, -rng.choice([0, 0, 0, -0.7, 0.8, 0.98])], sound)
    return sound / sound.std()


def draw_clip(music, classes, rng):
    def event():
        return varied(classes[rng.choice(sorted(classes))], rng)

    band = rng.uniform(20, 150), rng.uniform(6000, 18000)
    music = signal.lfilter(*signal.butter(1, band, "bandpass", fs=RATE), music)
    sound = event() + (10 ** rng.uniform(-2, 0) * event() if rng.random() < 0.5 else 0)
    if rng.random() < 0.1:  # a low sample rate
        music, sound = signal.sosfilt(signal.ellip(10, 0.5, 80, 7500, fs=RATE, output="sos"), [music, sound])
    return mixed(sound, music, rng.uniform(-7, 7) + 10 * (rng.random() < 0.15))


def examples(clips, separator, rng):
    """For each clip, some cells' features, logits, and the terms of their error; drawn where the error is."""
    witnesses = []
    for clip in clips:
        foreground = bgmsep.separate(clip.mixture, RATE, separator).foreground
        kept = kept_share(clip.mixture[None], foreground[None], STFT).T / np.float32(255)
        witnesses.append(Witness(analyse(clip.mixture / clip.mixture.std(), STFT), kept))
    testimony = compare(witnesses, STFT.frame_count(SAMPLES))
    joint = Joint(witnesses, testimony)
    for clip, own, present, copies in zip(clips, joint.models, testimony.present, testimony.copies, strict=True):
        if present.mean() < 0.5:
            continue
        partners = [model for model, is_copy in zip(joint.models, copies, strict=True) if not is_copy]
        theirs, logits, features = postfilter.gather(joint, own, partners)
        x, y, m = own.spectrum, theirs, analyse((clip.mixture - clip.event) / clip.mixture.std(), STFT)
        pairs = (x, x), (y, y), (x, y), (x, m), (y, m), (m, m)
        terms = np.stack([*(pool((p * q.conj()).real) for p, q in pairs), pool(power(y - m))])
        terms *= BAND_WIDTHS[:, None] * present
        features, logits, terms = (values.reshape(len(values), -1).T for values in (features, logits, terms))
        error = cost(torch.tensor(logits), torch.tensor(terms), 0).numpy().clip(0).astype(float)
        rough = error + 0.1 * np.minimum(terms[:, 5], terms[:, 6]).astype(float)
        cells = rng.choice(len(error), CELLS, p=(odds := rough / rough.sum()))
        yield features[cells], logits[cells], np.float32(terms[cells] / (odds[cells, None] * error.sum()))


def cost(logits, terms, leak_cost):
    """|a X + b Y − M|², and the leak's share again."""
    (a, b, _), (xx, yy, xy, xm, ym, mm, leak) = logits.softmax(1).T, terms.T
    return a * a * xx + b * b * (yy + leak_cost * leak) + 2 * (a * b * xy - a * xm - b * ym) + mm


def fit(features, logits, terms):
    torch.manual_seed(0)
    sizes = (features.shape[1], *HIDDEN, 3)
    layers = [torch.nn.Linear(*shape) for shape in pairwise(sizes)]
    network = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.ReLU())][:-1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS, pct_start=0.05)
    for _ in range(STEPS):
        batch = torch.randint(len(features), (BATCH,))
        optimiser.zero_grad()
        cost(logits[batch] + network(features[batch]), terms[batch], LEAK_COST).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return [torch.column_stack([layer.weight, layer.bias]).detach().numpy() for layer in layers]


def draw(corpus, prior, groups):
    rng, separator, rows = np.random.default_rng(0), bgmsep.Separator(prior=prior), []
    classes, tracks = corpus.events("train"), corpus.music("train")
    for number in range(groups):
        music = varied([tracks[number % len(tracks)]], rng)
        clips = [draw_clip(music, classes, rng) for _ in range(rng.choice(GROUP_SIZES))]
        rows += examples(clips, separator, rng)
    return [torch.tensor(np.concatenate(column)) for column in zip(*rows, strict=True)]


if __name__ == "__main__":
    parser = corpus_parser(__doc__)
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    args = parser.parse_args()
    np.savez(postfilter.WEIGHTS, *fit(*draw(Corpus(args.corpus, "validation"), args.prior, 320)))
