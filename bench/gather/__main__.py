"""Gather the openly licensed audio that the network trains on into FOLDER/<kind>/<group>/.

Needs git, and Debian 12's apt-get and dpkg-deb. Nothing is installed.
"""

import argparse
import sys
from pathlib import Path

from bench.gather.folder import gather
from bench.gather.manifest import MANIFEST, GatherError, load


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gather", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--clones", type=Path, metavar="DIR", help="local clones to read instead of fetching")
    parser.add_argument("--corpus", type=Path, metavar="DIR", help="a corpus whose training split to add")
    parser.add_argument("--manifest", type=Path, metavar="FILE", default=MANIFEST, help="another list of sources")
    options = parser.parse_args(arguments)
    if options.clones and not options.clones.is_dir():
        parser.error(f"--clones {options.clones} is not a folder")
    try:
        gather(options.folder, load(options.manifest), clones=options.clones, corpus=options.corpus)
    except (GatherError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
