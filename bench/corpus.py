"""Build the scorers' recordings and their manifest.csv in FOLDER, from the public sources in bench/corpus.toml.

Needs git, and Debian 12's apt-get and dpkg-deb. docs/measurements.md says how the result differs from the corpus that
the published figures were measured on.
"""

import argparse
import csv
import math
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
import soundfile
import soxr

from bench.gather import download
from bench.gather.manifest import GatherError
from bgmsep import BgmsepError, media

TABLE = Path(__file__).with_name("corpus.toml")
COLUMNS = ("path", "kind", "split", "label", "sung", "credit", "licence", "source")

Names = dict[str, dict[str, str]]  # by split, then by label or artist


@dataclass(frozen=True)
class Source:
    """An entry of the table, whose head explains the fields. bench.gather.download takes it as one of its own."""

    licence: str
    files: int
    repository: str = ""
    package: str = ""
    archive: str = ""
    commit: str = "HEAD"
    version: str = ""
    credit: str = ""
    pattern: str = "[/-]{name}$"
    seconds: float = 40
    rate: int = 44100
    channels: int = 2
    sung: list[str] = field(default_factory=list)
    events: Names = field(default_factory=dict)
    music: Names = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.package or self.archive or "/".join(self.repository.split("/")[-2:])

    def _rules(self) -> Iterator[tuple[str, str, re.Pattern[str]]]:
        """Each name's "kind/split/label or artist", the name, and the pattern that finds its files."""
        for kind, splits in (("events", self.events), ("music", self.music)):
            for split, groups in splits.items():
                for group, names in groups.items():
                    for name in names.split():
                        pattern = self.pattern.replace("{name}", f"(?P<name>{name})")
                        yield f"{kind}/{split}/{group}", name, re.compile(pattern)

    def wants(self, path: str) -> bool:
        plain = _plain_path(path)
        return any(pattern.search(plain) for _, _, pattern in self._rules())

    def select(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Map each "kind/split/label or artist/name" to its one file: of several, that with the shortest path."""
        left = {path: _plain_path(path) for path in sorted(paths, key=lambda path: (len(path), path))}
        chosen: dict[str, list[str]] = {}
        for folder, name, pattern in self._rules():
            matches = {path: match for path, plain in left.items() if (match := pattern.search(plain))}
            if not matches:
                raise GatherError(f"{self.name} holds no recording named {name}; correct its entry in the table")
            for path, match in matches.items():
                label = match.groupdict().get("label", match["name"])
                chosen.setdefault(f"{folder.replace('*', label)}/{match['name']}", [path])
                del left[path]
        if len(chosen) != self.files:
            raise GatherError(f"{self.name} gave {len(chosen)} recordings, not {self.files}; correct the table")
        return chosen

    def fetch(self, cache: Path, clones: Path | None) -> download.Groups:
        if self.archive:
            return download.from_archive(self, self.archive, cache, self.wants)
        return download.from_debian(self, cache) if self.package else download.from_git(self, cache, clones, math.inf)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower()).strip("-")


def _plain_path(path: str) -> str:
    return "".join(f"/{_plain(part)}" for part in PurePosixPath(path).with_suffix("").parts)


def load(table: Path = TABLE) -> list[Source]:
    return [Source(**entry) for entry in tomllib.loads(table.read_text("utf-8"))["source"]]


def build(folder: Path, sources: Iterable[Source], clones: Path | None = None) -> None:
    manifest, rows = folder / "manifest.csv", []
    if manifest.exists():
        raise GatherError(f"{folder} already holds a corpus; name another folder, or delete its manifest.csv")
    for source in sources:
        for key, files in source.fetch(folder / ".cache", clones).items():
            kind, split, group, name = key.split("/")
            is_music = kind == "music"
            path = f"music/{split}/{_plain(group)}--{name}.ogg" if is_music else f"{key}.ogg"
            _write_excerpt(*files.values(), folder / path, source, from_middle=is_music)
            label, credit = ("", group) if is_music else (group, source.credit)
            rows.append((path, kind, split, label, int(group in source.sung), credit, source.licence, source.name))
        print(f"{source.name}: {source.files} recordings", flush=True)
    with manifest.open("w", newline="", encoding="utf-8") as file:  # last, so that a half-built folder is no corpus
        csv.writer(file).writerows([COLUMNS, *sorted(rows)])


def _write_excerpt(original: Path, target: Path, source: Source, *, from_middle: bool) -> None:
    audio, rate = media.read(original)
    length = round(source.seconds * rate)
    audio = audio[:, max(audio.shape[1] - length, 0) // 2 * from_middle :][:, :length]
    audio = audio.mean(0, keepdims=True) if source.channels == 1 else audio[[0, -1]]
    frames = soxr.resample(np.ascontiguousarray(audio.T), rate, source.rate)
    target.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(target, "w", source.rate, source.channels) as file:
        for start in range(0, len(frames), source.rate):  # libsndfile's Vorbis encoder can crash on a long block
            file.write(frames[start : start + source.rate])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.corpus", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--clones", type=Path, metavar="DIR", help="local clones to read instead of fetching")
    parser.add_argument("--table", type=Path, metavar="FILE", default=TABLE, help="another table of sources")
    options = parser.parse_args(arguments)
    try:
        build(options.folder, load(options.table), options.clones)
    except (GatherError, BgmsepError, OSError, tomllib.TOMLDecodeError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
