"""Cancel known tracks through the edits that short videos make, and count false matches.

    python -m bench.tracks [--split validation] [--clips 48] [CASE ...]

Every clip is 10 s: an event throughout, under equalised music at -5, 0 or +5 dB, coded as AAC.
The score is the SI-SDR improvement of `lms` with a bank of the training and the split's tracks.
"""

import argparse
import time

import numpy as np
from scipy import signal

import bgmsep
from bench.corpus import RATE, corpus, scorecard

LENGTH = 10 * RATE
TARGET_DB = 15


def excerpt(track, rng, samples=LENGTH):
    start = rng.integers(track.shape[1] - samples)
    return track[:, start : start + samples]


def at_speed(track, rng, speed):
    """Resampled through the FFT, which shares no code with bgmsep's resampler."""
    return signal.resample(excerpt(track, rng, round(LENGTH * speed)), LENGTH, axis=1)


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
    card = scorecard()
    music = signal.lfilter(*signal.butter(1, [120, 9000], "band", fs=RATE), CASES[case](card.load(clip.track), rng))
    event = card.place_in_stereo(clip.event, rng) if case == "stereo" else clip.event[None]
    music = music if case == "stereo" else music.mean(0, keepdims=True)
    both = event + music * np.sqrt(card.energy(event) / card.energy(music)) * 10 ** (-level_db / 20)
    gain = 0.9 / np.abs(both).max()
    return np.stack([card.through_aac((row * gain).astype(np.float32)) for row in both]), event * gain


def score_case(case, bank, clips):
    rng, gains, seconds = np.random.default_rng(0), [], []
    for number, clip in enumerate(clips):
        audio, event = mixture(case, clip, (-5, 0, 5)[number % 3], rng)
        began = time.perf_counter()
        kept = bgmsep.separate(audio, RATE, "lms", bank=bank).foreground
        seconds.append(time.perf_counter() - began)
        gains.append(bgmsep.si_sdr(kept, event) - bgmsep.si_sdr(audio, event))
    gains = np.array(gains)
    print(
        f"{case:14s} {'ok  ' if gains.mean() >= TARGET_DB else 'MISS'} mean {gains.mean():5.1f} dB,"
        f" worst {gains.min():5.1f} dB, under 3 dB on {np.sum(gains < 3)} of {len(gains)},"
        f" {1000 * np.median(seconds):.0f} ms a clip",
        flush=True,
    )


def count_false_matches(data, count):
    """Each clip meets a bank without its track, but with others by the same artist."""
    clips = data.clips("gap", count // 2) + data.clips("full", count - count // 2)
    false = []
    for half in (data.music[::2], data.music[1::2]):
        bank = bgmsep.Bank.build(music=data.train_music + [path for path in data.music if path not in half])
        for clip in (clip for clip in clips if clip.track in half):
            matches = bgmsep.separate(clip.mixture, RATE, "lms", bank=bank).findings.tracks
            false += [f"{clip.track.name} as {matches[0]}"] if matches else []
    print(f"absent         {len(false)} false matches in {len(clips)} clips", *false, sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[*CASES, "absent"])
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    parser.add_argument("--clips", type=int, default=48)
    args = parser.parse_args()
    data = corpus(args.split)
    bank = bgmsep.Bank.build(music=data.train_music + data.music)
    for case in args.cases:
        if case == "absent":
            count_false_matches(data, 500)
        else:
            score_case(case, bank, data.clips("full", args.clips))
