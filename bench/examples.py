"""What examples, a bank of instruments, and the whole recording add to the network.

python -m bench.examples [--corpus FOLDER] [--split validation] [--prior FILE] [--players data/instruments] [ROW...]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bgmsep
from bench.mixtures import (
    LENGTH,
    LOUD_DB,
    RATE,
    Classes,
    Clip,
    Corpus,
    corpus_parser,
    excerpt,
    loud_clips,
    mixed,
    mono,
)
from bench.score import INTACT_SDR_DB, WORSE_DB, improvements, sdr
from bgmsep.bank.sources import from_folders

SHOWN_SHARE = 0.4  # of a sound, that is its example; the clips are made of the rest


def joined(paths: list[Path]) -> np.ndarray:
    return np.hstack([sound / abs(sound).max() for sound in map(mono, paths)])


def shown_clips(corpus: Corpus, classes: Classes, count: int) -> tuple[list[Clip], dict[str, tuple[np.ndarray, int]]]:
    """Each class in turn under loud music, half of it sung; and each class's example."""
    rng, labels, clips = np.random.default_rng(0), sorted(classes), []
    parts = {name: np.split(sound := joined(classes[name]), [int(SHOWN_SHARE * len(sound))]) for name in labels}
    for number in range(count):
        label, music = labels[number // 2 % len(labels)], excerpt(corpus.music(sung=number % 2 == 1), rng)[0]
        clips.append(mixed(np.resize(parts[label][1], LENGTH), music.mean(0), rng.choice(LOUD_DB), label=label))
    return clips, {label: (shown, RATE) for label, (shown, _) in parts.items()}


def recordings_with_pauses(corpus: Corpus, count: int) -> Iterator[Clip]:
    """A minute of one kind of sound, on for 5 to 14 s and off for 1.5 to 4 s, under two tracks in turn."""
    rng, classes, tracks = np.random.default_rng(0), corpus.events() | corpus.everyday(), corpus.music()
    for number in range(count):
        label = rng.choice(sorted(classes)) if number % 3 else "speech"
        event = np.resize(joined(list(rng.permutation(classes[label])[:12])), 6 * LENGTH)
        turns = np.cumsum(rng.uniform((5, 1.5), (14, 4), (10, 2))) * RATE
        event *= turns.searchsorted(np.arange(len(event))) % 2 == 0
        halves = [np.resize(mono(track), 3 * LENGTH) for track in rng.choice(tracks, 2, replace=False)]
        yield mixed(event, np.hstack([half / half.std() for half in halves]), rng.choice(LOUD_DB), slice(0, len(event)))


class Rows:
    def __init__(self, corpus: Corpus, count: int, prior: str | bool, players: Path | None) -> None:
        self.corpus, self.count, self.prior, self.players = corpus, count, prior, players

    def gain(self, clips: list[Clip], method: str = "auto", told=lambda clip: {}) -> str:
        si_sdri, sdri = improvements(
            lambda clip: bgmsep.separate(clip.mixture, RATE, method, prior=self.prior, **told(clip)).foreground, clips
        )
        gains = np.minimum(si_sdri, sdri + 1)
        return f"{gains.mean():.2f} dB, worse on {np.mean(gains < WORSE_DB):.0%}"

    def everyday(self) -> dict[str, str]:
        clips, examples = shown_clips(self.corpus, self.corpus.everyday(), self.count)
        wrong = dict(zip(examples, np.roll(list(examples), -7), strict=True))
        return {
            "blind": self.gain(clips),
            "its example": self.gain(clips, told=lambda clip: {"examples": examples[clip.label]}),
            "a wrong example": self.gain(clips, told=lambda clip: {"examples": examples[wrong[clip.label]]}),
        }

    def instruments(self) -> dict[str, str]:
        clips, examples = shown_clips(self.corpus, self.corpus.events("instruments"), self.count)
        alone = [
            sdr(bgmsep.separate(clip.event, RATE, examples=examples[label], prior=self.prior).foreground, clip.event)
            for label, clip in {clip.label: clip for clip in clips}.items()
        ]
        figures = {
            "blind": self.gain(clips),
            "its example": self.gain(clips, told=lambda clip: {"examples": examples[clip.label]}),
            "its example, no music": f"{np.mean(np.array(alone) >= INTACT_SDR_DB):.0%} keep {INTACT_SDR_DB} dB SDR",
        }
        if self.players:
            bank = bgmsep.Bank.build(events=from_folders(self.players))
            figures["other players' bank"] = self.gain(clips, told=lambda clip: {"bank": bank})
        return figures

    def marked(self) -> dict[str, str]:
        clips = loud_clips(self.corpus, "gap", self.count)
        with_boundaries = self.gain(clips, "self-nmf", lambda clip: {"events": [clip.span_s]})
        return {"neural": self.gain(clips, "neural"), "self-nmf": with_boundaries}

    def pauses(self) -> dict[str, str]:
        clips = list(recordings_with_pauses(self.corpus, max(self.count // 6, 1)))
        return {method: self.gain(clips, method) for method in ("neural", "auto", "self-nmf")}


ROWS = ("everyday", "instruments", "marked", "pauses")


def main(arguments: list[str] | None = None) -> None:
    parser = corpus_parser(__doc__, clips=120)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    parser.add_argument("--players", type=Path, metavar="FOLDER", help="a subfolder of recordings for each instrument")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(ROWS):
        sys.exit(f"error: no row is called {unknown.pop()}; use {', '.join(ROWS)}")
    rows = Rows(Corpus(options.corpus, options.split), options.clips, options.prior, options.players)
    for row in options.rows:
        for how, figure in getattr(rows, row)().items():
            print(f"{row:12}{how:23}{figure}", flush=True)


if __name__ == "__main__":
    main()
