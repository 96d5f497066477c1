"""Folder jobs from Python."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bgmsep.batch.folder_job import FolderJob
from bgmsep.batch.manifest import Manifest
from bgmsep.batch.plan import plan
from bgmsep.errors import BgmsepError
from bgmsep.methods import Method
from bgmsep.pipeline.clean_file import Cleaned
from bgmsep.pipeline.job import annotate
from bgmsep.pipeline.separator import Separator, separator_for
from bgmsep.support import Annotations, PathLike, absolute


def clean_many(
    paths: PathLike | Iterable[PathLike],
    output_folder: PathLike,
    method: Separator | str | Method = "auto",
    *,
    annotations: PathLike | None = None,
    learn_tracks: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    **options: Any,
) -> dict[Path, Cleaned | BgmsepError]:
    """Clean files and folders into a mirrored tree, as `bgmsep clean` does. Call it again to resume.

    Args:
        paths: Files, folders, or both.
        output_folder: It also gets the manifest.
        method: With `**options`, as in `Options`. A bank and references must be files.
        annotations: A CSV file of boundaries, classes and music flags.
        learn_tracks: Find the files that share music, and cancel it in each with the help of the others.
        jobs: Processes. With more than one, a script must call this under `if __name__ == "__main__":`.
        scheduler: The address of a Dask cluster to run on.

    Returns:
        For each input's absolute path, what was written, now or by an earlier run; or its error.

    Example:
        >>> results = bgmsep.clean_many("clips", "cleaned", format="flac")
        >>> {result.output.suffix for result in results.values()}
        {'.flac'}
    """
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    folder, rows = absolute(output_folder), Annotations(Path(annotations)) if annotations else None
    planned = annotate(plan(roots, folder, separator_for(method, options)[1]), rows)
    with Manifest.held(folder) as manifest:
        folder_job = FolderJob(planned, manifest, roots=roots)
        if learn_tracks:
            folder_job.learn_tracks(jobs=jobs, scheduler=scheduler)
        fresh = dict(folder_job.run(jobs=jobs, scheduler=scheduler))
        return {job.source: fresh.get(job) or folder_job.recorded(job) for job in planned}
