"""What `--learn-tracks` gains and what it risks, on synthetic mixtures of a corpus's recordings.

    python -m bench.shared_quality [--corpus FOLDER] [--split validation] [--prior WEIGHTS] [CASE ...]

`gain` gives the SI-SDR improvement by the size of the group, and how much of a partner's event leaks into an output.
`stereo` is the same in stereo, with each clip ducked and some at another speed, and `quiet` has the music 10 to 20 dB
down. `common` gives how much quieter than after blind cleaning a sound comes out that all clips of a group have at one
place in their song. `loop` is one long file, whose music is a loop or else a song.
"""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, permutations
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

import bgmsep
from bench.mixtures import (
    LENGTH,
    LOUD_DB,
    QUIET_DB,
    RATE,
    Clip,
    Corpus,
    as_aac,
    corpus_parser,
    energy,
    mixed,
    mono,
    panned,
    stereo,
)

SHARED_CLIPS = 72
SIZES = (2, 2, 4, 2, 2, 8, 4)
HARMED_DB = -1.5


class Draws:
    """Songs, and ten-second events of which none is heard twice while they last."""

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.rng, classes = np.random.default_rng(seed), corpus.events() | corpus.everyday()
        self.songs = (stereo(path) for path in self._cycle(corpus.music()) if stereo(path).shape[1] > 1.5 * LENGTH)
        self.voices = self._cycle(self._pieces(classes.pop("speech")))
        self.events = self._cycle([piece for paths in classes.values() for piece in self._pieces(paths)])

    def _cycle(self, items: Sequence) -> Iterator:
        return cycle([items[number] for number in self.rng.permutation(len(items))])

    @staticmethod
    def _pieces(paths: Sequence[Path]) -> list[np.ndarray]:
        sound = np.hstack([mono(path) / abs(mono(path)).max() for path in paths])
        return [piece / piece.std() for piece in sound[: len(sound) // LENGTH * LENGTH].reshape(-1, LENGTH)]

    def event(self) -> np.ndarray:
        return next(self.voices if self.rng.random() < 0.2 else self.events)

    def song(self) -> np.ndarray:
        """14 s of the next, as (2, samples)."""
        song = next(self.songs)
        return song[:, self.rng.integers(song.shape[1] - 14 * RATE) :][:, : 14 * RATE]

    def equalised(self, music: np.ndarray) -> np.ndarray:
        band = self.rng.uniform(30, 150), self.rng.uniform(8000, 16000)
        return signal.lfilter(*signal.butter(1, band, "bandpass", fs=RATE), music)


def sizes(clips: int) -> Iterator[int]:
    """Of groups that have about so many clips between them."""
    for size in cycle(SIZES):
        yield size
        if (clips := clips - size) <= 0:
            return


def cleaned(clips: Sequence[Clip], prior: str | bool) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """With --learn-tracks, and blind."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{number}.wav") for number in range(len(clips))]
        for path, clip in zip(paths, clips, strict=True):
            soundfile.write(path, clip.mixture.T, RATE, "FLOAT")
        results = bgmsep.clean_many(paths, Path(scratch, "out"), learn_tracks=True, prior=prior)
        together = [soundfile.read(results[path].output, dtype="float32")[0].T for path in paths]
    separator = bgmsep.Separator(prior=prior)
    return together, [bgmsep.separate(clip.mixture, RATE, separator).foreground for clip in clips]


def gain(output: np.ndarray, clip: Clip) -> float:
    after, before = (bgmsep.si_sdr(sound.ravel(), clip.event.ravel()) for sound in (output, clip.mixture))
    return after - before


def leak_db(output: np.ndarray, own: Clip, partner: Clip, shift: int) -> float:
    """By projection, with the music equally loud in both. The partner starts `shift` samples later."""
    here, there = slice(max(shift, 0), LENGTH + min(shift, 0)), slice(max(-shift, 0), LENGTH - max(shift, 0))
    scale = energy((own.mixture - own.event)[here]) / energy((partner.mixture - partner.event)[there])
    theirs = partner.event[there] * np.sqrt(scale)
    return 20 * np.log10(abs((output - own.event)[here] @ theirs) / energy(theirs))


def score_gain(
    corpus: Corpus, prior: str | bool, count: int, *, is_stereo: bool = False, levels_db: Sequence[float] = LOUD_DB
) -> str:
    draws, gains, leaks = Draws(corpus, 0), {}, {}
    for size in sizes(count):
        song, starts, clips = draws.song(), draws.rng.integers(2 * RATE, size=size).tolist(), []
        for start in starts:
            music, event = draws.equalised(song[:, start:]), draws.event()
            if is_stereo:
                music = soxr.resample(music.T, RATE * draws.rng.choice([1, 1, 0.9, 1.15]), RATE).T[:, :LENGTH]
                corners = RATE * (draws.rng.uniform(1, 5) + np.array([0, 0.3, 3, 3.5]))
                music, event = music * np.interp(np.arange(LENGTH), corners, (1, 0.4, 0.4, 1)), panned(event, draws.rng)
            clips.append(
                as_aac(mixed(event, music if is_stereo else music.mean(0)[:LENGTH], draws.rng.choice(levels_db)))
            )
        together, alone = cleaned(clips, prior)
        gains.setdefault(size, []).extend(
            (gain(a, c), gain(b, c)) for a, b, c in zip(together, alone, clips, strict=True)
        )
        for i, j in permutations(range(size), 2) if not is_stereo else ():
            leaks.setdefault(size, []).append(leak_db(together[i], clips[i], clips[j], starts[j] - starts[i]))
    lines = []
    for size, pairs in sorted(gains.items()):
        shared, blind = np.transpose(pairs)
        harmed = f"{np.sum(shared < blind + HARMED_DB)} of {len(shared)} worse than alone"
        leak = f", leak {np.median(leaks[size]):.0f} dB, at worst {max(leaks[size]):.0f} dB" if leaks else ""
        lines.append(f"{size} clips: {shared.mean():.1f} dB, blind {blind.mean():.1f} dB, {harmed}{leak}")
    return "; ".join(lines)


def score_common(corpus: Corpus, prior: str | bool, count: int = 24) -> str:
    lines = []
    for kind, level_db in (("voices", 0), ("voices", -6), ("voices", -12), ("events", -3)):
        draws, losses = Draws(corpus, -level_db), []
        for size in sizes(count):
            music, common = draws.song().mean(0)[:LENGTH], next(getattr(draws, kind)) * 10 ** (level_db / 20)
            events = [common + next(draws.events) * 10 ** (draws.rng.choice(LOUD_DB) / 20) for _ in range(size)]
            clips = [Clip(np.float32(0.02 * (event + music / music.std())), event, slice(None)) for event in events]
            together, alone = (np.sum(outputs, 0) @ common for outputs in cleaned(clips, prior))
            losses.append(20 * np.log10(abs(alone / together)))
        lines.append(f"{kind} at {level_db} dB lose {np.median(losses):.1f} dB, at worst {max(losses):.1f} dB")
    return "; ".join(lines)


def score_loop(corpus: Corpus, prior: str | bool, files: int = 10) -> str:
    lines = []
    for kind in ("loop", "song"):
        draws, gains = Draws(corpus, 0), []
        for _ in range(files):
            music = draws.song()[:, : int(draws.rng.uniform(4, 12) * RATE)] if kind == "loop" else next(draws.songs)
            samples = 4 * LENGTH if kind == "loop" else min(4 * LENGTH, music.shape[1])
            clip = mixed(np.hstack([draws.event() for _ in range(4)])[:samples], np.resize(music.mean(0), samples), 0)
            gains.append([gain(output, clip) for (output,) in cleaned([clip], prior)])
        shared, blind = np.transpose(gains)
        lines.append(
            f"{kind}: {shared.mean():.1f} dB, blind {blind.mean():.1f} dB, at worst {min(shared - blind):+.1f} dB"
        )
    return "; ".join(lines)


CASES = {
    "gain": lambda corpus, prior: score_gain(corpus, prior, SHARED_CLIPS),
    "stereo": lambda corpus, prior: score_gain(corpus, prior, 24, is_stereo=True),
    "quiet": lambda corpus, prior: score_gain(corpus, prior, 24, levels_db=QUIET_DB),
    "common": score_common,
    "loop": score_loop,
}

if __name__ == "__main__":
    parser = corpus_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is called {unknown.pop()}")
    for case in args.cases:
        print(f"{case:8}{CASES[case](Corpus(args.corpus, args.split), args.prior)}", flush=True)
