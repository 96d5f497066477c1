"""Fit the constants behind detect's music_score and music_level_db, and print the tables in docs/detect.md.

    python -m bench.calibrate --corpus FOLDER [--prior NAME|FILE] [--gate LIKELY SURE] [--write]

It mixes --clips recordings from each of two halves of the validation split. Every figure is held out: a half is scored
with constants from the other. --write fits both halves, and stores that in the file of weights.
--gate first sets the network's logits from which cleaning takes music to be likely, and sure.
"""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from bench.detection_clips import LEVELS_DB, LONG_S, Truth, detection_clips
from bench.mixtures import Corpus, MissingRecordingsError, corpus_parser
from bgmsep import BgmsepError, Detection, Separator
from bgmsep.models.calibration import Calibration
from bgmsep.models.prior import Prior
from bgmsep.pipeline.detect_music import decide, segment_log_odds
from bgmsep.pipeline.segments import Segments, find_segments, only_detect

THRESHOLDS = (None, 0.2, 0.5, 0.8, 0.95)
_BINS = 10


class Example(NamedTuple):
    segments: Segments
    truth: Truth

    @property
    def has_music(self) -> bool:
        return self.truth.music_share > 0

    def segment_truths(self) -> list[Truth]:
        return list(map(self.truth.during, self.segments.start_s, self.segments.end_s))


Scored = Sequence[tuple[Example, Calibration]]


def fit(examples: Sequence[Example]) -> Calibration:
    truths = [example.segment_truths() for example in examples]
    return Calibration(*(round(float(x), 4) for x in (*_fit_score(examples, truths), *_fit_level(examples, truths))))


def _fit_score(examples: Sequence[Example], truths: Sequence[Sequence[Truth]]) -> np.ndarray:
    """Minimise each recording's cross-entropy, plus the mean of its segments'."""
    shares = [np.array([truth.music_share for truth in own]) for own in truths]

    def loss(constants: np.ndarray) -> float:
        total = 0.0
        for example, share in zip(examples, shares, strict=True):
            odds, seconds = segment_log_odds(example.segments, Calibration(*constants)), example.segments.counted_s
            total += np.logaddexp(0, odds.max()) - share.any() * odds.max()
            total += (np.logaddexp(0, odds) - share * odds) @ seconds / seconds.sum()
        return total / len(examples)

    return optimize.minimize(loss, Calibration()[:2], tol=1e-4).x


def _fit_level(examples: Sequence[Example], truths: Sequence[Sequence[Truth]]) -> np.ndarray:
    """A robust regression, over the segments of a second or more that are all music."""
    share_db, stem_db, level_db = np.transpose(
        [
            (share_db, stem_db, truth.level_db)
            for (segments, _), own in zip(examples, truths, strict=True)
            for share_db, stem_db, truth in zip(segments.share_db, segments.stem_db, own, strict=True)
            if truth.music_share > 0.9 and truth.duration_s >= 1
        ]
    )

    def errors(constants: np.ndarray) -> np.ndarray:
        return Calibration(0, 0, *constants).level_db(share_db, stem_db) - level_db

    return optimize.least_squares(errors, Calibration()[2:5], loss="soft_l1").x


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a recording with music outscores one without."""
    if labels.all() or not labels.any():
        return np.nan
    return stats.mannwhitneyu(scores[labels], scores[~labels]).statistic / (labels.sum() * (~labels).sum())


def ece(scores: np.ndarray, labels: np.ndarray) -> float:
    """The expected calibration error, over ten bins of equal width."""
    return np.abs(np.bincount(_bins(scores), scores - labels)).sum() / len(scores) if len(scores) else np.nan


def _bins(scores: np.ndarray) -> np.ndarray:
    return np.minimum(scores * _BINS, _BINS - 1).astype(int)


def _mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def _detections(scored: Scored, threshold: float | None = None) -> list[Detection]:
    return [decide(segments, truth.duration_s, calibration, threshold) for (segments, truth), calibration in scored]


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(*(f"| {' | '.join(map(str, row))} |" for row in (headings, ["---"] * len(headings), *rows)), sep="\n")
    print()


def print_scores(scored: Scored) -> None:
    found, truths = _detections(scored), [example.truth for example, _ in scored]
    scores, labels = np.array([d.music_score for d in found]), np.array([e.has_music for e, _ in scored])
    groups: dict[str, Callable[[Detection, Truth], bool]] = {
        "All": lambda *_: True,
        "Speech": lambda _, truth: truth.is_speech,
        "Under 5 s": lambda _, truth: truth.duration_s < 5,
        "A minute or more": lambda _, truth: truth.duration_s >= LONG_S,
        "Left alone by cleaning": lambda detection, _: not detection.has_music,
    }
    rows = []
    for name, belongs in groups.items():
        own = np.array(list(map(belongs, found, truths)))
        figures = auc(scores[own], labels[own]), ece(scores[own], labels[own]), _mean(scores[own & ~labels])
        rows.append([name, own.sum(), *(f"{figure:.3f}" for figure in figures)])
    _table(["Recordings", "Count", "AUC", "ECE", "Mean score without music"], rows)

    bins = [_bins(scores) == number for number in range(_BINS)]
    rows = [["Recordings", *map(np.sum, bins)], ["With music", *(f"{_mean(labels[own]):.0%}" for own in bins)]]
    _table(["Score from", *(f"{number / _BINS:g}" for number in range(_BINS))], rows)


def print_thresholds(scored: Scored) -> None:
    truths = [example.truth for example, _ in scored]
    playing_db = np.array([truth.while_playing().level_db if truth.music_share else np.nan for truth in truths])
    groups = playing_db >= -10, (playing_db < -10) & (playing_db >= -20), playing_db < -20, np.isnan(playing_db)
    rows = []
    for threshold in THRESHOLDS:
        found = _detections(scored, threshold)
        flags = np.array([detection.has_music for detection in found])
        spans = [(span, truth) for d, truth in zip(found, truths, strict=True) for span in d.spans]
        are_music = np.array([truth.during(*span[:2]).music_share > 0 for span, truth in spans])
        error = ece(np.array([span.music_score for span, _ in spans]), are_music)
        rows.append([threshold or "Default", *(f"{_mean(flags[own]):.0%}" for own in groups), f"{error:.3f}"])
    levels = f"Flagged: music at +{LEVELS_DB[1]} to -10 dB", "-10 to -20 dB", f"-20 to {LEVELS_DB[0]} dB", "No music"
    _table(["Threshold", *levels, "Spans' ECE"], rows)


def print_levels(scored: Scored) -> None:
    pairs = [(found, e.truth) for found, (e, _) in zip(_detections(scored), scored, strict=True) if e.has_music]
    spans = [(span, truth.during(*span[:2])) for found, truth in pairs for span in found.spans]
    groups = {
        "Recordings with music": pairs,
        "Those that cleaning flags": [pair for pair in pairs if pair[0].has_music],
        "Their spans": [pair for pair in spans if pair[1].music_share],
    }
    rows = []
    for name, own in groups.items():
        errors = np.array([found.music_level_db - truth.level_db for found, truth in own] or [np.nan])
        figures = np.median(errors), *np.percentile(abs(errors), [50, 90])
        rows.append([name, len(own), *(f"{figure:z.1f} dB" for figure in figures)])
    _table(["Level of", "Count", "Median bias", "Median error", "90th percentile"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = corpus_parser(__doc__, clips=500)
    parser.add_argument("--prior", default=True, metavar="NAME|FILE", help="default: the shipped model")
    parser.add_argument("--gate", nargs=2, type=float, metavar=("LIKELY", "SURE"), help="default: the model's own")
    parser.add_argument("--write", action="store_true", help="store the constants in the file of weights")
    parser.set_defaults(split="validation")
    options = parser.parse_args(arguments)
    if options.write and options.split != "validation":
        parser.error("constants are fitted only on the validation split")
    if options.gate and not options.gate[0] < options.gate[1]:
        parser.error("--gate needs LIKELY below SURE")
    try:
        corpus, separator = Corpus(options.corpus, options.split), Separator(only_detect, prior=options.prior)
        prior = separator.guide.prior
        likely, sure = options.gate or (prior.calibration or Calibration())[-2:]
        prior.calibration = Calibration(likely_logit=likely, sure_logit=sure)
        halves = [
            [
                Example(find_segments([audio], rate, separator)[0], truth)
                for audio, rate, truth in detection_clips(corpus, half, options.clips)
            ]
            for half in (0, 1)
        ]
    except (BgmsepError, MissingRecordingsError) as error:
        sys.exit(f"error: {error}")
    fitted = [fit(half) for half in reversed(halves)]
    scored = [(example, calibration) for half, calibration in zip(halves, fitted, strict=True) for example in half]
    for print_table in (print_scores, print_thresholds, print_levels):
        print_table(scored)
    print(calibration := fit(halves[0] + halves[1])._replace(likely_logit=likely, sure_logit=sure))
    if options.write:
        Prior(prior.architecture, prior.weights, calibration=calibration).save(prior.path)
        print(f"wrote {prior.path}")


if __name__ == "__main__":
    main()
