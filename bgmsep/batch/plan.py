"""Map the files of a folder job to their outputs."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from bgmsep.batch.manifest import Manifest
from bgmsep.errors import MediaError
from bgmsep.media import find_media
from bgmsep.media.containers import Target
from bgmsep.pipeline.job import Job, output_suffix
from bgmsep.pipeline.options import Options
from bgmsep.support.files import absolute, identity, same_file

_OWN_TAGS = (".clean", ".music", ".preview")


def plan(paths: Sequence[Path], folder: Path, options: Options) -> list[Job]:
    """One job for each media file, mirroring the tree into `folder`. All paths become absolute."""
    jobs, options = [], options.for_workers()
    for path in paths:
        root = absolute(path)
        if root.is_dir() and same_file(root, folder):
            raise MediaError(f"{path} is both the input and the output folder; choose another output")
        base = root if root.is_dir() and len(paths) == 1 else root.parent
        for source in inputs(root, folder):
            suffix = ".preview" * options.is_part + output_suffix(source, options.format)
            jobs.append(Job(source, (folder / source.relative_to(base)).with_suffix(suffix), options))
    if not jobs:
        raise MediaError(f"no audio or video was found in {', '.join(map(str, paths))}; check the path")
    Target.named(jobs[0].output)  # refuses a format that cannot be written
    return jobs


def check_distinct(outputs: Iterable[tuple[Path, Path]], sources: Iterable[Path]) -> None:
    """Refuse (source, output) pairs that collide with each other or with an input."""
    read = set(map(identity, sources))
    writers: dict[Hashable, Path] = {}
    for source, output in outputs:
        if (key := identity(output)) in read:
            raise MediaError(f"{output} is also an input, and inputs are never replaced; choose another output folder")
        if key in writers:
            raise collision(writers[key], source, output)
        writers[key] = source


def collision(first: Path, second: Path, output: Path) -> MediaError:
    return MediaError(f"{first} and {second} would both become {output}; rename one, or clean them apart")


def inputs(root: Path, folder: Path) -> Iterator[Path]:
    """The media under `root`, less whatever bgmsep made: other jobs' folders, and `x.clean.*` beside `x.*`."""

    @cache
    def is_output_folder(parent: Path) -> bool:
        if parent == root or not parent.is_relative_to(root):
            return False
        if (parent / Manifest.NAME).exists() or is_output_folder(parent.parent):
            return True
        if same_file(parent, folder):  # it has media, and no manifest to say that bgmsep made them
            raise MediaError(f"{folder} holds some of the inputs; choose a new or empty output folder")
        return False

    found = [path for path in find_media(root) if not is_output_folder(path.parent)]
    stems = {path.with_suffix("") for path in found}
    for path in found:
        stem = path.with_suffix("")
        if stem.suffix not in _OWN_TAGS or stem.with_suffix("") not in stems:
            yield path
