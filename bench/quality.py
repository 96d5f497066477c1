"""What bench.score leaves out: each part alone, the peers, the oracle, detection, and long recordings.

python -m bench.quality [--corpus FOLDER] [--split validation] [--clips 144] [parts] [detection] [long] [suggestions]
"""

import tempfile
from pathlib import Path

import noisereduce
import numpy as np

import bgmsep
from avel.annotate import audio_analysis
from bench import recipes
from bench.mixtures import RATE, Corpus, corpus_parser, loud_clips, mono
from bench.score import improvements
from bench.speed.inputs import write_video
from bgmsep.dsp.masks import soft_mask
from bgmsep.media import VideoSource


def oracle(clip):
    stft = bgmsep.Stft.for_rate(RATE)
    event, music = stft.forward(clip.event), stft.forward(clip.mixture - clip.event)
    return stft.inverse((event + music) * soft_mask(abs(event), abs(music)), len(clip.event))


def ours(method, *, marked=False, label=None, prior=True):
    def clean(clip):
        events = [clip.span_s] if marked else None
        name = label(clip) if label else None
        return bgmsep.separate(clip.mixture, RATE, method, events=events, label=name, prior=prior).foreground

    return clean


def parts(data, count):
    """The starter bank holds the training split's events, as bench.score's bank does."""
    right, wrong = (lambda clip: clip.label), (lambda clip: "rooster" if clip.label == "rain" else "rain")
    rows = {
        "self-nmf": (ours("self-nmf"), "gap", "full"),
        "neural": (ours("neural"), "gap", "full"),
        "self-nmf, no prior": (ours("self-nmf", prior=False), "gap", "full"),
        "self-nmf, no prior, boundaries": (ours("self-nmf", marked=True, prior=False), "gap"),
        "template-nmf, class": (ours("template-nmf", label=right), "gap", "full"),
        "template-nmf, no class": (ours("template-nmf"), "gap", "full"),
        "template-nmf, wrong class": (ours("template-nmf", label=wrong), "gap", "full"),
        "template-nmf, class, no prior": (ours("template-nmf", label=right, prior=False), "gap", "full"),
        "lms, class": (ours("lms", label=right), "gap", "full"),
        "lms, class, no prior": (ours("lms", label=right, prior=False), "gap", "full"),
        "noisereduce": (lambda clip: noisereduce.reduce_noise(clip.mixture, RATE), "gap", "full"),
        "released Self NMF, boundaries": (lambda clip: recipes.self_nmf(clip.mixture, RATE, clip.span), "gap"),
        "oracle Wiener mask": (oracle, "gap", "full"),
    }
    for name, (clean, *kinds) in rows.items():
        scores = (f"{kind} {improvements(clean, loud_clips(data, kind, count))[0].mean():5.2f} dB" for kind in kinds)
        print(f"{name:32s}", *scores, flush=True)


def detection(data, count):
    for kind in ("gap", "full", "novel"):
        clips = loud_clips(data, kind, count)
        found, false = (
            np.mean([bgmsep.detect(getattr(c, field), RATE).has_music for c in clips]) for field in ("mixture", "event")
        )
        print(f"{kind:5s}: flags {found:.1%} with music, {false:.1%} without; accuracy {(found + 1 - false) / 2:.1%}")


def long(data, count):
    """The track changes every 30 s. Compare cleaning the whole with cleaning each 30 s apart."""
    rng, clips, events, mixtures = np.random.default_rng(0), loud_clips(data, "full", count), [], []
    for number, track in enumerate(data.music()):
        event = np.concatenate([clips[i].event for i in rng.permutation(count)[:3]])
        music = np.resize(mono(track), len(event))
        events.append(event)
        mixtures.append(event + music * np.float32(event.std() / music.std() * 10 ** ((-5, 0, 5)[number % 3] / 20)))
    for method in ("self-nmf", "template-nmf", "lms"):
        whole = np.split(bgmsep.separate(np.concatenate(mixtures), RATE, method).foreground, len(mixtures))
        apart = [result.foreground for result in bgmsep.separate_many(mixtures, RATE, method)]
        gains = [
            np.mean([bgmsep.si_sdr(k, e) - bgmsep.si_sdr(m, e) for k, m, e in zip(kept, mixtures, events, strict=True)])
            for kept in (whole, apart)
        ]
        print(f"{len(mixtures) / 2} min, {method}: {gains[0]:.2f} dB whole, {gains[1]:.2f} dB in parts")


def suggestions(data, count):
    """Of the labelling page, where an event fills half of each clip and music all of it."""
    near = music = 0
    with tempfile.TemporaryDirectory() as scratch:
        for clip in loud_clips(data, "gap", count):
            video = write_video(Path(scratch, "clip.mp4"), [np.tile(clip.mixture, (2, 1))])
            found = audio_analysis.analyse(VideoSource.open(video), Path(scratch, "sound.wav"))
            near += max(abs(found.onset_s - clip.span.start / RATE), abs(found.offset_s - clip.span.stop / RATE)) < 0.5
            music += found.has_music
    print(f"of {count}, {near / count:.0%} have both boundaries within 0.5 s, and {music / count:.0%} flag the music")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (parts, detection, long, suggestions)}
    parser = corpus_parser(__doc__, clips=144)
    parser.add_argument("tables", nargs="*", default=list(tables))
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"no table is called {unknown.pop()}")
    for name in args.tables:
        tables[name](Corpus(args.corpus, args.split), args.clips)
