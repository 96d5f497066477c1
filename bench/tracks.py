"""Cancel known tracks through the edits that short videos make, and count false matches.

    python -m bench.tracks [--corpus FOLDER] [--split validation] [--clips 48] [CASE ...]

Every clip is 10 s: an event throughout, under equalised music at -5, 0 or +5 dB, encoded as AAC.
The score is the SI-SDR improvement of `lms` with a bank of the training and the split's tracks.
"""

import time
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from scipy import signal

import bgmsep
from bench.mixtures import (
    LENGTH,
    LOUD_DB,
    RATE,
    Corpus,
    as_aac,
    corpus_parser,
    equalised,
    loud_clips,
    mixed,
    panned,
    stereo,
)


def excerpt(track, rng, samples=LENGTH):
    start = rng.integers(track.shape[1] - samples)
    return track[:, start : start + samples]


def at_speed(track, rng, speed):
    """Resampled through the FFT, which shares no code with bgmsep's resampler."""
    return signal.resample(excerpt(track, rng, round(LENGTH * speed)), LENGTH, axis=1)


def at_tempo(audio, tempo):
    """Mono (1, samples) with its pitch kept, by FFmpeg's atempo."""
    graph, frame = av.filter.Graph(), av.AudioFrame.from_ndarray(audio.astype(np.float32), format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    source = graph.add_abuffer(sample_rate=RATE, format="flt", layout="mono", time_base=Fraction(1, RATE))
    graph.link_nodes(source, graph.add("atempo", str(tempo)), graph.add("abuffersink")).configure()
    graph.push(frame)
    graph.push(None)
    blocks = []
    with suppress(EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray())
    return np.concatenate(blocks, axis=1)


def late(track, rng):
    start = int(rng.uniform(2, 6) * RATE)
    return np.pad(track[:, : LENGTH - start], ((0, 0), (start, 0)))


def looped(track, rng):
    return np.tile(excerpt(track, rng, int(rng.uniform(3, 6) * RATE)), 4)[:, :LENGTH]


def cut(track, rng):
    first = int(rng.uniform(3, 7) * RATE)
    return np.concatenate([excerpt(track, rng, first), excerpt(track, rng, LENGTH - first)], axis=1)


CASES = {
    "plain": excerpt,
    "starts-late": late,
    "loops": looped,
    "cut": cut,
    "stereo": excerpt,
    "drift-200ppm": lambda track, rng: at_speed(track, rng, 1 + rng.choice([-1, 1]) * rng.uniform(50e-6, 200e-6)),
    "slowed-0.8-1": lambda track, rng: at_speed(track, rng, rng.uniform(0.8, 1)),
    "sped-up-1-1.3": lambda track, rng: at_speed(track, rng, rng.uniform(1, 1.3)),
}


def mixture(case, clip, level_db, rng):
    music = equalised(CASES[case](stereo(clip.track), rng))
    event, music = (panned(clip.event, rng), music) if case == "stereo" else (clip.event, music.mean(0))
    return as_aac(mixed(event, music, level_db))


def score_case(case, bank, clips):
    rng, gains, seconds = np.random.default_rng(0), [], []
    for number, clip in enumerate(clips):
        edited = mixture(case, clip, LOUD_DB[number % 3], rng)
        audio, event = edited.mixture, edited.event
        began = time.perf_counter()
        kept = bgmsep.separate(audio, RATE, "lms", bank=bank).foreground
        seconds.append(time.perf_counter() - began)
        gains.append(bgmsep.si_sdr(kept, event) - bgmsep.si_sdr(audio, event))
    gains = np.array(gains)
    print(
        f"{case:14s} mean {gains.mean():5.1f} dB,"
        f" worst {gains.min():5.1f} dB, under 3 dB on {np.sum(gains < 3)} of {len(gains)},"
        f" {1000 * np.median(seconds):.0f} ms a clip",
        flush=True,
    )


def score_tempos(clips):
    """`auto` with the song as its reference, beside blind cleaning, at tempos from 0.8 to 1.3."""
    rng, gains = np.random.default_rng(0), []
    for number, clip in enumerate(clips):
        song = excerpt(at_tempo(stereo(clip.track).mean(0, keepdims=True), rng.uniform(0.8, 1.3)), rng)
        edited = as_aac(mixed(clip.event, equalised(song)[0], LOUD_DB[number % 3]))
        kept = [bgmsep.separate(edited.mixture, RATE, reference=given).foreground for given in (clip.track, None)]
        gains.append([bgmsep.si_sdr(k, edited.event) - bgmsep.si_sdr(edited.mixture, edited.event) for k in kept])
    guided, blind = np.array(gains).T
    worse = np.sum(guided < blind - 1)
    print(
        f"tempo          mean {guided.mean():5.1f} dB, blind {blind.mean():5.1f} dB, 1 dB worse than blind on {worse}"
    )


def count_false_matches(data, count):
    """Each clip meets a bank without its track, but with others by the same artist."""
    clips = loud_clips(data, "gap", count // 2) + loud_clips(data, "full", count - count // 2)
    false = []
    for half in (data.music()[::2], data.music()[1::2]):
        bank = bgmsep.Bank.build(music=data.music("train") + [path for path in data.music() if path not in half])
        for clip in (clip for clip in clips if clip.track in half):
            matches = bgmsep.separate(clip.mixture, RATE, "lms", bank=bank).findings.tracks
            false += [f"{clip.track.name} as {matches[0]}"] if matches else []
    print(f"absent         {len(false)} false matches in {len(clips)} clips", *false, sep="\n  ")


if __name__ == "__main__":
    parser = corpus_parser(__doc__, clips=48)
    parser.add_argument("cases", nargs="*", default=[*CASES, "tempo", "absent"])
    args = parser.parse_args()
    if unknown := set(args.cases) - {*CASES, "tempo", "absent"}:
        parser.error(f"no case is called {unknown.pop()}")
    data = Corpus(args.corpus, args.split)
    bank = bgmsep.Bank.build(music=data.music("train") + data.music())
    for case in args.cases:
        if case == "absent":
            count_false_matches(data, 500)
        elif case == "tempo":
            score_tempos(loud_clips(data, "full", args.clips))
        else:
            score_case(case, bank, loud_clips(data, "full", args.clips))
