"""Score bgmsep on mixtures of a corpus's recordings, through its public API.

Name rows, or the groups `loud`, `blind`, `reference` and `folder`; by default all. docs/measurements.md describes them.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np

import bgmsep
from bench.mixtures import RATE, Clip, Corpus, MissingRecordingsError, corpus_parser, field_clips, loud_clips, ratio_db
from bench.shared_quality import SHARED_CLIPS, score_gain

INTACT_SDR_DB = 20
WORSE_DB = -1
LOUD_CLIPS, FIELD_CLIPS = 144, 120

# The kind of clip, the method, and what it is told.
LOUD_GAINS = {
    "marked-gap": ("gap", "self-nmf", "boundaries"),
    "blind-gap": ("gap", "self-nmf"),
    "blind-full": ("full", "self-nmf"),
    "blind-stereo": ("stereo", "self-nmf"),
    "blind-novel": ("novel", "self-nmf"),
    "template-label": ("full", "template-nmf", "templates", "label"),
    "template-blind": ("full", "template-nmf", "templates"),
    "lms-template": ("gap", "lms", "templates", "label"),
    "track": ("edited", "lms", "all-tracks"),
    "track-auto": ("edited", "auto", "all-tracks"),
    "track-absent": ("gap", "auto", "other-tracks"),
}
GROUPS = {
    "loud": [*LOUD_GAINS, "no-music", "no-music-novel", "no-music-bank", "music-only"],
    "blind": [
        "sung", "vlog", "vlog-stereo", "everyday", "everyday-quiet", "sung-only", "faint-found", "everyday-alone",
    ],
    "reference": ["room", "reference-spares"],
    "folder": ["shared"],
}  # fmt: skip

Cleaner = Callable[[Clip], np.ndarray]


def sdr(estimate: np.ndarray, truth: np.ndarray) -> float:
    return ratio_db(truth, estimate - truth)


def si_sdr(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Le Roux et al. (2019), over all channels at once. Silence scores -50 dB."""
    truth = truth.astype(np.float64)
    return sdr(estimate, truth * np.vdot(truth, estimate) / (np.vdot(truth, truth) + 1e-20)) if estimate.any() else -50


def improvements(clean: Cleaner, clips: Iterable[Clip]) -> np.ndarray:
    """Of SI-SDR and of SDR, as (2, clips). Only the event's span counts, so muting the rest gains nothing."""

    def both(clip: Clip) -> list[float]:
        before, after, truth = (audio[..., clip.span] for audio in (clip.mixture, clean(clip), clip.event))
        return [metric(after, truth) - metric(before, truth) for metric in (si_sdr, sdr)]

    return np.transpose([both(clip) for clip in clips])


def intact_share(clean: Cleaner, clips: Iterable[Clip]) -> float:
    """Of the clips' events, heard with no music."""
    return np.mean([sdr(clean(replace(clip, mixture=clip.event)), clip.event) >= INTACT_SDR_DB for clip in clips])


def drops_db(clean: Cleaner, clips: Iterable[Clip]) -> list[float]:
    """Of the clips' music, heard with no event."""
    alone = (replace(clip, mixture=clip.mixture - clip.event) for clip in clips)
    return [ratio_db(clip.mixture, clean(clip)) for clip in alone]


class Scorer:
    def __init__(self, corpus: Corpus, clips: int | None = None, prior: str | bool = True) -> None:
        self.corpus, self.clips, self.prior = corpus, clips, prior
        self.bank = cache(self._build_bank)

    def _build_bank(self, name: str) -> bgmsep.Bank:
        if name == "templates":
            return bgmsep.Bank.build(events=self.corpus.events("train"))
        return bgmsep.Bank.build(music=self.corpus.music("train") + self.corpus.music() * (name == "all-tracks"))

    def separate(self, clip: Clip, method: str = "auto", *told: str) -> bgmsep.Separation:
        hints = {
            "boundaries": {"events": [clip.span_s]},
            "label": {"label": clip.label},
            "reference": {"reference": clip.track},
        }
        options = {}
        for name in told:
            options |= hints.get(name) or {"bank": self.bank(name)}
        return bgmsep.separate(clip.mixture, RATE, method, prior=self.prior, **options)

    def cleaner(self, *how: str) -> Cleaner:
        return lambda clip: self.separate(clip, *how).foreground

    def row(self, name: str) -> str:
        if name == "shared":
            return score_gain(self.corpus, self.prior, self.clips or SHARED_CLIPS)
        return self._loud_row(name) if name in GROUPS["loud"] else self._field_row(name)

    def _loud_row(self, name: str) -> str:
        count, draw = self.clips or LOUD_CLIPS, partial(loud_clips, self.corpus)
        if name in LOUD_GAINS:
            kind, *how = LOUD_GAINS[name]
            si_sdri, sdri = improvements(self.cleaner(*how), draw(kind, count))
            return f"SI-SDRi {si_sdri.mean():.2f} dB, SDRi {sdri.mean():.2f} dB, {_worse(si_sdri)}"
        if name == "music-only":
            return f"median drop {np.median(drops_db(self.cleaner('self-nmf'), draw('gap', count))):.2f} dB"
        kinds = ["novel"] if name == "no-music-novel" else ["gap", "full", "stereo"]
        clips = [clip for kind in kinds for clip in draw(kind, max(count // len(kinds), 1))]
        with_bank = [(method, "templates") for method in ("auto", "template-nmf", "lms")]
        ways = with_bank if name == "no-music-bank" else [("self-nmf",)]
        return _intact(min(intact_share(self.cleaner(*how), clips) for how in ways))

    def _field_row(self, name: str) -> str:
        count, clean = self.clips or FIELD_CLIPS, self.cleaner()
        if name in GROUPS["reference"]:
            count, clean = max(count // 3, 1), self.cleaner("auto", "reference")
        clips = field_clips(self.corpus, name, count)
        if name == "sung-only":
            return f"lower quartile of the drop {np.quantile(drops_db(clean, clips), 0.25):.2f} dB"
        if name == "faint-found":
            return f"music found in {np.mean([bool(self.separate(clip).findings.music_spans) for clip in clips]):.0%}"
        if name == "everyday-alone":
            return _intact(intact_share(clean, clips))
        si_sdri, sdri = improvements(clean, clips)
        gains = np.minimum(si_sdri, sdri + 1)  # SI-SDR alone would forgive an event that comes out too quiet
        return f"gain {gains.mean():.2f} dB, {_worse(gains)}"


def _worse(gains: np.ndarray) -> str:
    return f"worse on {np.mean(gains < WORSE_DB):.0%}"


def _intact(share: float) -> str:
    return f"{share:.0%} keep {INTACT_SDR_DB} dB SDR"


def main(arguments: list[str] | None = None) -> None:
    parser = corpus_parser(__doc__)
    parser.add_argument("rows", nargs="*", default=list(GROUPS), metavar="ROW")
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    options = parser.parse_args(arguments)
    known = [row for rows in GROUPS.values() for row in rows]
    rows = [row for name in options.rows for row in GROUPS.get(name, [name])]
    if unknown := [row for row in rows if row not in known]:
        parser.error(f"no row is called {unknown[0]}; use {', '.join([*GROUPS, *known])}")
    scorer = Scorer(Corpus(options.corpus, options.split), options.clips, options.prior)
    for row in rows:
        try:
            print(f"{row:17}{scorer.row(row)}", flush=True)
        except MissingRecordingsError as error:
            print(f"{row:17}not scored: {error}")
        except bgmsep.BgmsepError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
