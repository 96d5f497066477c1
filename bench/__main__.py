"""Time every feature beside its fastest peer or a baseline, and print the table in docs/speed.md.

    python -m bench [--corpus FOLDER] [GROUP ...]

Needs Linux with GNU time, Chromium, the dev and avel extras, and a corpus from bench.corpus.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from bench.speed import inputs
from bench.speed.timing import HEADER

GROUPS = ("arrays", "features", "factorising", "commands", "folders", "banks", "learning", "labelling", "page", "gpu")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--corpus", type=Path, default=inputs.corpus_folder, metavar="FOLDER", help="default: corpus")
    options = parser.parse_args()
    groups, inputs.corpus_folder = options.groups or GROUPS, options.corpus.absolute()
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no group is called {unknown.pop()}")
    print(HEADER)
    for group in groups:
        with tempfile.TemporaryDirectory() as scratch:
            for row in importlib.import_module(f"bench.speed.{group}").rows(Path(scratch)):
                print(row, flush=True)
