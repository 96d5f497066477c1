"""Choose the bank's event templates that suit each clip."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bgmsep.bank import Bank
from bgmsep.dsp.arrays import TINY, Array, like, namespace, to_numpy, transpose
from bgmsep.dsp.bands import BAND_EDGES
from bgmsep.errors import BankError
from bgmsep.findings import Findings
from bgmsep.methods.interface import Clips, Guide
from bgmsep.methods.listening import Guess

_TEMPLATES = 16  # for each clip
_NEARLY_AS_GOOD = 0.004  # a second class within this of the best is used too

_starter = cache(Bank.starter)


class Choice(NamedTuple):
    templates: Array  # (clips, BANDS, n)
    likeness: np.ndarray  # (clips,): 1 where the templates match the event's every frame
    findings: list[Findings]


def choose_templates(clips: Clips, guide: Guide, guess: Guess) -> Choice:
    """The given class, or else those nearest to the clip's event cells by the Bhattacharyya coefficient."""
    xp, bank = namespace(clips.audio), guide.bank or _starter()
    if not bank.labels:
        raise BankError("the bank has no event templates; add some with `bgmsep bank add --events`, or leave it out")
    labels = [guide.label] if guide.label in bank.templates else bank.labels
    templates = np.concatenate([bank.templates[label] for label in labels], axis=1)
    owner = np.repeat(np.arange(len(labels)), [bank.templates[label].shape[1] for label in labels])
    # A clip at a low rate has no top bands, and must not be marked down for that.
    templates = templates * (BAND_EDGES[:-1, None] < clips.stft.bins)
    templates /= templates.sum(0) + TINY

    share = 1.0 if guess.event_share is None else guess.event_share
    event = xp.sqrt(clips.band_power * share * (1 - guess.outside))
    loudness = xp.sum(event, axis=-2, keepdims=True)
    weight = xp.sqrt(loudness) / (xp.sum(loudness, axis=-1, keepdims=True) + TINY)
    closeness = to_numpy(transpose(xp.sqrt(event) * weight) @ like(np.sqrt(templates), event))  # (clips, frames, n)

    note = (
        ()
        if guide.label in (None, *bank.labels)
        else (f"the bank has no class {guide.label!r}, so one was chosen from the audio",)
    )
    chosen, likeness, findings = [], [], []
    for scores in closeness:
        by_class = np.maximum.reduceat(scores, np.searchsorted(owner, np.arange(len(labels))), axis=1).sum(0)
        best = [n for n in np.argsort(-by_class)[:2] if by_class[n] >= by_class.max() - _NEARLY_AS_GOOD]
        columns = np.flatnonzero(np.isin(owner, best))
        usage = np.bincount(scores[:, columns].argmax(1), scores[:, columns].max(1), len(columns))
        chosen.append(templates[:, np.resize(columns[np.argsort(-usage, kind="stable")], _TEMPLATES)])
        likeness.append(by_class.max())
        findings.append(Findings(labels=tuple(labels[n] for n in best), notes=note))
    return Choice(like(np.stack(chosen), event), np.array(likeness), findings)
