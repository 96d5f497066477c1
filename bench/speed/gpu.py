"""The GPU, with transfers included. Without one there are no rows."""

import sys
from functools import partial

import numpy as np

import bgmsep
from bench.speed.timing import median, row
from bgmsep.backend.devices import gpu_problem
from bgmsep.dsp.factorisation import beta_divergence, start, updates
from bgmsep.synthetic import scene

CLIPS, COMPONENTS, UPDATES = 512, 16, 200


def rows(folder):
    if problem := gpu_problem():
        print(f"no GPU rows: {problem}", file=sys.stderr)
        return
    track, events = scene.music(), [scene.event(seed=seed) for seed in range(16)]
    clips = [events[number % 16] + np.roll(track, 4410 * number) for number in range(CLIPS)]
    for method in ("self-nmf", "template-nmf", "lms"):
        run = partial(bgmsep.separate_many, clips, scene.RATE, method)
        scores = {
            device: np.mean([bgmsep.si_sdr(r.foreground, events[n % 16]) for n, r in enumerate(run(device=device))])
            for device in ("cpu", "cuda")
        }
        ours, given = median(partial(run, device="cuda")), f"{CLIPS} synthetic clips of 10 s"
        result = f"{10 * CLIPS / ours.seconds:,.0f}× real time; {scores['cuda'] - scores['cpu']:+.3f} dB from the CPU"
        yield row(f"GPU, {method}: {result}", given, ours, {"*The CPU*": median(partial(run, device="cpu"))})
    yield factorising(np.stack(clips[:128]))


def factorising(audio):
    import cupy
    import torch

    V = cupy.ascontiguousarray(abs(bgmsep.Stft(512, 4).forward(cupy.asarray(audio))))
    V /= V.mean(axis=(1, 2), keepdims=True)
    first = start(V, COMPONENTS)

    def plain():
        cells, W, H = (torch.from_dlpack(array) for array in (V, *first))
        for _ in range(UPDATES):
            H = H * (W.mT @ (cells / (W @ H + 1e-9))) / W.sum(1)[:, :, None]
            W = W * ((cells / (W @ H + 1e-9)) @ H.mT) / H.sum(2)[:, None, :]
        torch.cuda.synchronize()
        return W @ H

    loss, steps = (
        float(beta_divergence(V, cupy.from_dlpack(plain())).mean()),
        updates(V, first, 0, "kl"),
    )
    needed = next(n for n, step in enumerate(steps, 1) if n > 999 or beta_divergence(V, step.model()).mean() <= loss)
    ours = median(lambda: bgmsep.nmf(V, COMPONENTS, iterations=needed).templates.device.synchronize())
    feature = f"GPU, `nmf`, to equal mean loss ({needed} updates)"
    return row(
        feature, f"{len(V)} clips, rank {COMPONENTS}", ours, {f"{UPDATES} plain updates in torch": median(plain)}
    )
