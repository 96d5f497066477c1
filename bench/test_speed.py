"""Each method beside its peers on one thread: `pytest bench`.

A round cleans one 10 s mono clip at 44.1 kHz; rounds cycle through 12 test clips, one of each class.
The table's brackets give each row's time as a multiple of the fastest in its group.
"""

import itertools

import noisereduce
import numpy as np
import padasip
import pytest
from threadpoolctl import threadpool_limits

import bgmsep
from bench import recipes
from bench.corpus import MISSING, RATE, ROOT, corpus, scorecard

pytestmark = pytest.mark.skipif(not ROOT.exists(), reason=MISSING)
CLIPS, TAPS = 12, 128


@pytest.fixture
def race(benchmark):
    def race(group, function, items, rounds=4 * CLIPS):
        benchmark.group, upcoming = group, itertools.cycle(items)
        with threadpool_limits(1):
            function(items[0])
            benchmark.pedantic(function, setup=lambda: ((next(upcoming),), {}), rounds=rounds)

    return race


def beside(clip):
    return max(clip.mixture[: clip.span.start], clip.mixture[clip.span.stop :], key=len)


SELF = {
    "bgmsep": lambda c: bgmsep.separate(c.mixture, RATE, "self-nmf", device="cpu"),
    "noisereduce": lambda c: noisereduce.reduce_noise(c.mixture, RATE),
    "noisereduce-given-music": lambda c: noisereduce.reduce_noise(c.mixture, RATE, stationary=True, y_noise=beside(c)),
    "released-recipe": lambda c: recipes.self_nmf(c.mixture, RATE, c.span),
}


@pytest.mark.parametrize("who", SELF)
def test_self_nmf(race, who):
    race("Self NMF", SELF[who], corpus("test").clips("gap", CLIPS))


@pytest.mark.parametrize("who", ["bgmsep", "released-recipe"])
def test_template_nmf(race, who):
    data, bank = corpus("test"), bgmsep.Bank.starter()
    templates = {
        label: recipes.prepare_templates(scorecard().load(path).mean(0)[: 10 * RATE] for path in paths[:3])
        for label, paths in data.train_events.items()
    }
    racers = {
        "bgmsep": lambda c: bgmsep.separate(c.mixture, RATE, "template-nmf", bank=bank, label=c.label, device="cpu"),
        "released-recipe": lambda c: recipes.template_nmf(c.mixture, templates[c.label]),
    }
    race("Template NMF", racers[who], data.clips("full", CLIPS))


@pytest.fixture(scope="module")
def aligned():
    """Clips with their track already lined up, which padasip needs and bgmsep finds for itself."""
    data = corpus("test")
    bank, pairs = bgmsep.Bank.build(music=data.train_music + data.music), []
    for clip in data.clips("edited", CLIPS):
        match = bgmsep.separate(clip.mixture, RATE, "lms", bank=bank).findings.tracks[0]
        start = max(round((match.offset_s - match.start_s) * RATE), 0) + TAPS // 2
        track = np.pad(scorecard().load(clip.track).mean(0), (0, 10 * RATE))
        pairs.append((track[start : start + 10 * RATE], clip.mixture))
    return bank, pairs


def padasip_nlms(pair):
    history = np.lib.stride_tricks.sliding_window_view(np.pad(pair[0], (TAPS - 1, 0)), TAPS)
    return padasip.filters.FilterNLMS(TAPS, mu=0.01, w="zeros").run(pair[1], history)[1]


def test_padasip_nlms(race, aligned):
    race("Known track", padasip_nlms, aligned[1], rounds=4)


def test_bgmsep_nlms(race, aligned):
    race("Known track", lambda pair: bgmsep.Nlms(TAPS, step=0.01).process(*pair), aligned[1])
    np.testing.assert_allclose(
        bgmsep.Nlms(TAPS, step=0.01).process(*aligned[1][0])[1], padasip_nlms(aligned[1][0]), atol=1e-6
    )


def test_bgmsep_find_and_cancel(race, aligned):
    race("Known track", lambda pair: bgmsep.separate(pair[1], RATE, "lms", bank=aligned[0], device="cpu"), aligned[1])
