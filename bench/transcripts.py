"""Whisper's word error rate on speech under songs, before and after cleaning.

The reference is Whisper's own transcript of the speech alone (model-labelled), so every error before cleaning is one
that the music added. Intervals are 95%, from resampling the utterances. Needs the avel extra.
"""

import re
import sys
from collections.abc import Callable, Iterator

import numpy as np
import soxr

import bgmsep
from bench.mixtures import LENGTH, RATE, Corpus, MissingRecordingsError, corpus_parser, excerpt, mixed, mono

LEVELS_DB = (0, 10, 20)  # of the speech above the song
RESAMPLES = 10_000
_WHISPER_RATE = 16_000
_MOST_TOKENS = 80  # well over 10 s of speech; it stops a transcript that loops

Transcriber = Callable[[np.ndarray], str]


def whisper(name: str) -> Transcriber:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor, model = WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)
    model.generation_config.max_length = _MOST_TOKENS
    english = {"language": "en", "task": "transcribe"} if model.generation_config.is_multilingual else {}

    def transcribe(audio: np.ndarray) -> str:
        audio = soxr.resample(audio, RATE, _WHISPER_RATE)
        inputs = processor(audio, sampling_rate=_WHISPER_RATE, return_tensors="pt", return_attention_mask=True)
        tokens = model.generate(**inputs, **english)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return transcribe


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.casefold())


def word_errors(reference: list[str], heard: list[str]) -> int:
    """The fewest substitutions, deletions and insertions (Levenshtein distance)."""
    costs = list(range(len(heard) + 1))
    for word in reference:
        above, costs = costs, [costs[0] + 1]
        for column, other in enumerate(heard):
            costs.append(min(above[column] + (word != other), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


def count_errors(corpus: Corpus, clips: int, transcribe: Transcriber, prior: str | bool = True) -> np.ndarray:
    """(levels, utterances, 3): reference words, errors before, errors after. Each clip is heard at every level."""
    rng, songs, utterances = np.random.default_rng(0), corpus.music(sung=True), corpus.speech()[:clips]
    counts = np.zeros((len(LEVELS_DB), len(utterances), 3), int)
    for number, path in enumerate(utterances):
        speech = mono(path)[:LENGTH]
        reference = words(transcribe(0.9 * speech / abs(speech).max()))
        for _ in range(number, clips, len(utterances)):
            song = excerpt(songs, rng)[0].mean(0)[: len(speech)]
            for row, level_db in zip(counts, LEVELS_DB, strict=True):
                before = mixed(speech, song, level_db).mixture
                after = bgmsep.separate(before, RATE, prior=prior).foreground
                row[number] += len(reference), *(word_errors(reference, words(transcribe(x))) for x in (before, after))
    return counts


def table(counts: np.ndarray) -> Iterator[str]:
    yield "| Speech above the song | WER before, % | After | Change | Errors removed, % |\n|---|---|---|---|---|"
    utterances = counts.shape[1]
    samples = np.vstack(
        [np.arange(utterances), np.random.default_rng(0).integers(0, utterances, (RESAMPLES, utterances))]
    )
    for level_db, row in zip(LEVELS_DB, counts, strict=True):
        total, before, after = row[samples].sum(1).T
        ratios = (before, total), (after, total), (after - before, total), (before - after, before)
        yield f"| {level_db} dB | {' | '.join(_percent(*ratio) for ratio in ratios)} |"


def _percent(parts: np.ndarray, wholes: np.ndarray) -> str:
    """The first ratio, which is the measured one, and the interval of the others."""
    if not wholes[0]:
        return "undefined"
    measured, *resampled = 100 * parts[wholes > 0] / wholes[wholes > 0]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{measured:.1f} [{low:.1f}, {high:.1f}]"


def main(arguments: list[str] | None = None) -> None:
    parser = corpus_parser(__doc__, clips=57)
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    parser.add_argument("--model", default="openai/whisper-base", help="a Whisper model's name or folder")
    options = parser.parse_args(arguments)
    corpus = Corpus(options.corpus, options.split)
    try:
        print(*table(count_errors(corpus, options.clips, whisper(options.model), options.prior)), sep="\n")
    except ImportError as error:
        sys.exit(f'error: {error}; run pip install ".[avel]"')
    except (MissingRecordingsError, bgmsep.BgmsepError, OSError) as error:
        sys.exit(f"error: {str(error).splitlines()[0]}")


if __name__ == "__main__":
    main()
