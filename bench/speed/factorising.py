"""`nmf` beside scikit-learn and torchnmf, on one thread and from one starting point.

Each peer runs with its own stopping rule. Ours is timed over the updates that it needs to reach that peer's loss,
and the row is the peer against which the median ratio is worst.
"""

import itertools
import warnings
from functools import partial

import numpy as np
import torch
import torchnmf
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_limits

import bgmsep
from bench.speed.inputs import sound
from bench.speed.timing import Timing, median, row
from bgmsep.dsp.factorisation import beta_divergence, start, updates

BETAS = {"kl": 1, "euclidean": 2, "itakura-saito": 0}
SIZES = ((2, 16_000, 128, 8), (20, 44_100, 512, 16))  # seconds, rate, hop, components
CLIPS, MOST_UPDATES = 7, 200


def scikit_learn(V, W, H, beta):
    options = {"init": "custom", "solver": "cd" if beta == 2 else "mu", "beta_loss": beta}
    return np.matmul(*non_negative_factorization(V, W.copy(), H.copy(), len(H), **options)[:2])


def torch_nmf(V, W, H, beta):
    model = torchnmf.nmf.NMF(W=torch.tensor(H.T.copy()), H=torch.tensor(W))
    model.fit(torch.from_numpy(V), beta=beta)
    return model().detach().numpy()


def updates_to_reach(loss, V, components, divergence):
    """None where ours settles in a worse local minimum."""
    steps = itertools.islice(updates(V, start(V, components), 0, divergence), MOST_UPDATES)
    reached = (
        n
        for n, step in enumerate(steps, 1)
        if n % 2 == 0 and (beta_divergence(V, step.model(), divergence) <= loss).all()
    )
    return next(reached, None)


def race(peer, V, components, divergence):
    theirs = partial(peer, V, *start(V, components), BETAS[divergence])
    needed = updates_to_reach(beta_divergence(V, theirs(), divergence), V, components, divergence)
    ours = partial(bgmsep.nmf, V, components, divergence=divergence, iterations=needed)
    return median(ours, least_s=0.1) if needed else Timing(np.inf), median(theirs, least_s=0.1)


def rows(folder):
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for (seconds, rate, hop, components), divergence in itertools.product(SIZES, BETAS):
            spectra = (abs(bgmsep.Stft(hop, 4).forward(sound(seconds, rate, first=2 * n)[0])) for n in range(CLIPS))
            inputs, results = [np.ascontiguousarray(V / V.mean() + 1e-6) for V in spectra], []
            for name, peer in (("scikit-learn", scikit_learn), ("torchnmf", torch_nmf)):
                races = sorted((race(peer, V, components, divergence) for V in inputs), key=_ratio)
                missed = sum(np.isinf(ours.seconds) for ours, _ in races)
                results.append((races[CLIPS // 2], name + f" (not reached on {missed} of {CLIPS})" * bool(missed)))
            (ours, theirs), name = min(results, key=lambda result: _ratio(result[0]))
            given = "{} × {}, rank {}".format(*inputs[0].shape, components)
            yield row(f"`nmf`, {divergence}, to equal loss", given, ours, {name: theirs})


def _ratio(times):
    return times[1].seconds / times[0].seconds
