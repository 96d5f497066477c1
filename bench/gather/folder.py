"""Lay the sources out as FOLDER/<kind>/<group>/<file>, with their credits."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from bench.gather.download import Groups, from_debian, from_git
from bench.gather.manifest import KINDS, GatherError, Source, digest, slug

Row = dict[str, str]


def gather(folder: Path, sources: Sequence[Source], *, clones: Path | None = None, corpus: Path | None = None) -> None:
    """Make the links under `folder` match `sources`, downloading only what its cache lacks."""
    folder = folder.resolve()
    cache = folder / ".cache"
    folder.mkdir(parents=True, exist_ok=True)
    rows = training_rows(corpus) if corpus else []
    links = link(folder, "corpus", _corpus_groups(corpus, rows)) if corpus else set()
    for source in sources:
        groups = from_debian(source, cache) if source.package else from_git(source, cache, clones)
        links |= link(folder, source.name, groups)
    prune(folder, links)
    (folder / "CREDITS.md").write_text(credits_page(sources, rows), encoding="utf-8")


def training_rows(corpus: Path) -> list[Row]:
    """The corpus's training events and music. Its other splits are kept for scoring."""
    if not (corpus / "manifest.csv").is_file():
        raise GatherError(f"{corpus} has no manifest.csv; give the corpus's top folder")
    with (corpus / "manifest.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["split"] == "train" and row["kind"] in ("events", "music")]


def link(folder: Path, origin: str, groups: Groups) -> set[Path]:
    links = set()
    for group, files in groups.items():
        (folder / group).mkdir(parents=True, exist_ok=True)
        for path, file in files.items():
            # The prefix keeps namesakes apart, and does not change when other files come or go.
            name = folder / group / f"{digest(f'{origin}/{path}')[:8]}-{PurePosixPath(path).stem}{file.suffix.lower()}"
            target = Path(os.path.relpath(file, name.parent)) if file.is_relative_to(folder) else file
            if not name.is_symlink() or name.readlink() != target:
                name.unlink(missing_ok=True)
                name.symlink_to(target)
            links.add(name)
    print(f"{origin}: {len(links)} files", flush=True)
    return links


def prune(folder: Path, keep: set[Path]) -> None:
    """Drop the links of earlier runs that the credits no longer cover."""
    for kind in KINDS:
        for group in (folder / kind).glob("*/"):
            for name in group.glob("[0-9a-f]" * 8 + "-*"):
                if name.is_symlink() and name not in keep:
                    name.unlink()
            if not any(group.iterdir()):
                group.rmdir()


def credits_table(sources: Iterable[Source]) -> str:
    lines = ["| Source | Used for | By | Licence |", "|---|---|---|---|"]
    for source in sources:
        if source.package:
            address = f"https://packages.debian.org/bookworm/{source.package}"
        else:
            address = f"{source.repository}/tree/{source.commit}"
        kinds = ", ".join(source.kinds)
        lines.append(f"| [{source.title}]({address}) | {kinds} | {source.authors} | {source.licence} |")
    return "\n".join(lines) + "\n"


def credits_page(sources: Iterable[Source], rows: Iterable[Row]) -> str:
    page = (
        "# Credits\n\nA repository's own credit files, or a Debian package's `copyright` file, name the maker and "
        f"licence of each recording.\n\n{credits_table(sources)}"
    )
    if makers := sorted({(row["source"], row["credit"], row["licence"]) for row in rows}):
        page += "\n## The corpus's training split\n\n| Source | By | Licence |\n|---|---|---|\n"
        page += "".join(f"| {' | '.join(maker)} |\n" for maker in makers)
    return page


def _corpus_groups(corpus: Path, rows: Iterable[Row]) -> Groups:
    groups: Groups = defaultdict(dict)
    for row in rows:
        if row["kind"] == "music":
            kind, name = "songs" if row["sung"] == "1" else "music", row["credit"]
        else:
            kind, name = "speech" if row["label"] == "speech" else "events", row["label"]
        file = (corpus / row["path"]).resolve()
        if not file.is_file():
            raise GatherError(f"the corpus lists {row['path']}, but does not hold it")
        groups[f"{kind}/corpus-{slug(name)}"][row["path"]] = file
    return groups
