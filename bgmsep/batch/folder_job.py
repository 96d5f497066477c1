"""Run a folder job: skip what is done, redo what changed, and never replace what a user edited."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from bgmsep.backend.devices import CPU
from bgmsep.batch.gpu_server import shared_engine
from bgmsep.batch.manifest import Entry, Manifest
from bgmsep.batch.plan import check_distinct, collision
from bgmsep.batch.worker import Done, Settings, Task
from bgmsep.errors import BgmsepError, MediaError
from bgmsep.media import find_media
from bgmsep.pipeline.clean_file import Cleaned, Job
from bgmsep.support.files import digest, identity, same_file, stamp, writing
from bgmsep.support.processes import run_each


class Outcome(NamedTuple):
    job: Job
    result: Cleaned | BgmsepError


class Batch:
    """Checks everything that can be checked before any work; `run` then does what is `pending`.

    `roots` are the folders in which the jobs' sources were found. No original under them is ever replaced.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        manifest: Manifest,
        settings: Settings,
        *,
        plot: bool,
        overwrite: bool,
        roots: Sequence[Path] = (),
    ) -> None:
        separator = settings.separator()
        self._on_gpu = separator.device is not CPU
        self._manifest, self._overwrite = manifest, overwrite
        self._task = Task(settings, tuple(settings.identity(separator).items()), plot, manifest.draft_owner)
        self._published: dict[Hashable, Path] = {}  # the source of each file that this run wrote
        outputs = [(job.source, output) for job in jobs for output in self._task.outputs(job)]
        check_distinct(outputs, [*(job.source for job in jobs), *settings.files])
        if foreign := [(source, path) for source, path in outputs if path.exists() and not manifest.versions(path)]:
            check_distinct(foreign, (path for root in roots for path in find_media(root)))
            if not overwrite:
                raise MediaError(
                    f"{foreign[0][1]} exists and is not from bgmsep; choose another folder, or pass --overwrite"
                )
        for job in jobs if not overwrite else ():
            self._check_same_input(job)
        self.pending = [job for job in jobs if not self._is_done(job)]

    def run(self, *, jobs: int, scheduler: str | None = None) -> Iterator[Outcome]:
        jobs = min(jobs, len(self.pending))
        self._manifest.restrict(job.source for job in self.pending)
        with shared_engine(self._task.settings.separator, wanted=self._on_gpu and jobs > 1 and not scheduler) as engine:
            for job, done in run_each(replace(self._task, engine=engine), self.pending, jobs=jobs, scheduler=scheduler):
                yield Outcome(job, self._record(job, done))
        self._manifest.compact()

    def _record(self, job: Job, done: Done | BgmsepError) -> Cleaned | BgmsepError:
        try:
            if isinstance(done, BgmsepError):
                raise done
            return self._publish(job, done)
        except BgmsepError as error:
            message = str(error) if str(job.source) in str(error) else f"{job.source}: {error}"
            self._manifest.append({**self._entry(job), "status": "failed", "error": message})
            return BgmsepError(message)

    def _check_same_input(self, job: Job) -> None:
        """An input may change or move. Another file in another place must not take over its output."""
        entry = self._manifest.entry(job.output)
        if not entry or entry["input"] == str(job.source) or not job.output.exists():
            return
        if not same_file(entry["input"], job.source) and digest(job.source) != entry.get("input_digest"):
            raise MediaError(f"{job.output} was made from {entry['input']}; choose another folder, or pass --overwrite")

    def _settings(self, job: Job) -> dict[str, Any]:
        return {
            **dict(self._task.identity),
            "events": job.events and [list(span) for span in job.events],
            "label": job.label,
            "has_music": job.has_music,
            "track": job.track,
            "part": [job.start_s, job.end_s] if job.is_part else None,
        }

    def _entry(self, job: Job) -> Entry:
        """A new entry, which still vouches for the files that earlier runs left."""
        written = (self._manifest.entry(job.output) or {}).get("written", {})
        return {
            "input": str(job.source),
            "output": self._manifest.name_of(job.output),
            "settings": self._settings(job),
            "written": written,
        }

    def _is_done(self, job: Job) -> bool:
        manifest, entry = self._manifest, self._manifest.entry(job.output)
        if not entry or entry.get("status") != "done" or entry.get("settings") != self._settings(job):
            return False
        for output in self._task.outputs(job):
            if manifest.name_of(output) not in entry["current"] or not output.exists():
                return False
            # An entry precedes its rename, so after a kill the older version may still be there.
            if (self._overwrite or len(manifest.versions(output)) > 1) and digest(output) != entry["written"][
                manifest.name_of(output)
            ]:
                return False
        if not (now := stamp(job.source)):
            return False
        if now != entry["input_stamp"]:
            if digest(job.source) != entry["input_digest"]:
                return False
            # Only touched, copied or moved. The next run need not hash it again.
            manifest.append({**entry, "input": str(job.source), "input_stamp": now})
        return True

    def _publish(self, job: Job, done: Done) -> Cleaned:
        manifest, entry = self._manifest, self._entry(job)
        with writing(job.output, *(draft for draft, _ in done.drafts.values())):
            for output in done.drafts:
                if other := self._published.get(identity(output)):  # where the disk ignores case
                    raise collision(other, job.source, output)
                if output.exists() and not self._overwrite and not manifest.owns(output):
                    raise MediaError(f"{output} was edited, so it is kept; move it away, or pass --overwrite")
            written = {manifest.name_of(output): file_digest for output, (_, file_digest) in done.drafts.items()}
            manifest.append(
                {
                    **entry,
                    "written": entry["written"] | written,
                    "current": list(written),
                    "status": "done",
                    "input_stamp": done.source_stamp,
                    "input_digest": done.source_digest,
                    "duration_s": round(done.cleaned.duration_s, 3),
                    "findings": asdict(done.cleaned.findings),
                }
            )
            for output, (draft, _) in done.drafts.items():
                draft.replace(output)
                self._published[identity(output)] = job.source
        return done.cleaned
