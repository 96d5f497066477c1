"""The Python interface, on one thread unless a row says otherwise."""

from functools import partial

import noisereduce
import numpy as np
import padasip
from threadpoolctl import threadpool_limits

import bgmsep
from bench import recipes
from bench.mixtures import RATE, loud_clips, mono
from bench.speed.inputs import corpus, named, sound
from bench.speed.timing import median, once, row

SIZES = ((1, 16_000, 1), (60, 48_000, 2), (10, 96_000, 6), (3600, 16_000, 1))
CLIPS, TAPS = 12, 128

separate = partial(bgmsep.separate, prior="small", device="cpu")


def rows(folder):
    with threadpool_limits(1):
        yield from methods(corpus())
        yield from sizes()
        yield from known_tracks(corpus())
    audio, rate = sound(*SIZES[-1]), SIZES[-1][1]
    theirs = median(partial(noisereduce.reduce_noise, audio, rate, stationary=True, n_jobs=-1))
    ours = median(partial(separate, audio, rate))
    yield row("`separate`, on every core", named(*SIZES[-1]), ours, {"noisereduce, stationary, `n_jobs=-1`": theirs})


def methods(data):
    clips, given = [(clip,) for clip in loud_clips(data, "gap", CLIPS)], named(10)
    templates = {
        label: recipes.prepare_templates(mono(path)[: 10 * RATE] for path in paths[:3])
        for label, paths in data.events("train").items()
    }

    def given_music(clip):
        music = max(clip.mixture[: clip.span.start], clip.mixture[clip.span.stop :], key=len)
        return noisereduce.reduce_noise(clip.mixture, RATE, stationary=True, y_noise=music)

    peers = {
        "self-nmf": {
            "noisereduce": lambda clip: noisereduce.reduce_noise(clip.mixture, RATE),
            "noisereduce, given the music": given_music,
            "The paper's recipe": lambda clip: recipes.self_nmf(clip.mixture, RATE, clip.span),
        },
        "template-nmf": {"The paper's recipe": lambda clip: recipes.template_nmf(clip.mixture, templates[clip.label])},
    }
    for method, others in peers.items():
        ours = median(lambda clip, method=method: separate(clip.mixture, RATE, method, label=clip.label), clips)
        yield row(f"`separate`, {method}", given, ours, {name: median(peer, clips) for name, peer in others.items()})
    theirs = once(recipes.lms, clips[0][0].mixture, clips[1][0].event)
    ours = median(lambda clip: separate(clip.mixture, RATE, "lms", label=clip.label), clips)
    yield row("`separate`, lms with templates", given, ours, {"The paper's recipe": theirs})


def sizes():
    def noise_peers(run):
        return {
            name: median(partial(run, stationary=stationary))
            for name, stationary in (("noisereduce", False), ("noisereduce, stationary", True))
        }

    for size in SIZES:
        audio, rate = sound(*size), size[1]
        peers = noise_peers(partial(noisereduce.reduce_noise, audio, rate))
        yield row("`separate`", named(*size), median(partial(separate, audio, rate)), peers)
    clips = [sound(1 + number % 14, 22_050, first=number) for number in range(200)]
    peers = noise_peers(lambda **options: [noisereduce.reduce_noise(clip, 22_050, **options) for clip in clips])
    ours = median(partial(bgmsep.separate_many, clips, 22_050, prior="small", device="cpu"))
    yield row("`separate_many`", "200 clips of 1 to 14 s, 22.05 kHz", ours, peers)


def padasip_nlms(track, mixture):
    history = np.lib.stride_tricks.sliding_window_view(np.pad(track, (TAPS - 1, 0)), TAPS)
    return padasip.filters.FilterNLMS(TAPS, mu=0.01, w="zeros").run(mixture, history)[1]


def known_tracks(data):
    """padasip is handed the alignment, which bgmsep finds for itself."""
    bank, pairs = bgmsep.Bank.build(music=data.music("train") + data.music()), []
    for clip in loud_clips(data, "edited", CLIPS):
        match = separate(clip.mixture, RATE, "lms", bank=bank).findings.tracks[0]
        start = max(round((match.offset_s - match.start_s) * RATE), 0) + TAPS // 2
        track = np.pad(mono(clip.track), (0, 10 * RATE))
        pairs.append((track[start : start + 10 * RATE], clip.mixture))
    peers = {"padasip's NLMS, given the alignment": median(padasip_nlms, pairs[:1])}
    racers = {
        "`separate`, lms: find, align and cancel": lambda track, mixture: separate(mixture, RATE, "lms", bank=bank),
        f"`Nlms`, {TAPS} taps": lambda *pair: bgmsep.Nlms(TAPS, step=0.01).process(*pair),
        f"`BlockLms`, {TAPS} taps": lambda *pair: bgmsep.BlockLms(TAPS).process(*pair),
    }
    for name, racer in racers.items():
        yield row(name, named(10), median(racer, pairs), peers)
