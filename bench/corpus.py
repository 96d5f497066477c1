"""The real recordings and the scorecard, which live beside the checkout in ../shared."""

import importlib
import sys
from functools import cache
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
ROOT = SHARED / "corpus"
RATE = 44100
MISSING = "needs the corpus and the scorecard in ../shared"


@cache
def scorecard():
    if not ROOT.exists():
        sys.exit(MISSING)
    sys.path.append(str(SHARED))
    return importlib.import_module("scorecard")


@cache
def corpus(split):
    return scorecard().Corpus(ROOT, ROOT, split)
