"""Run a folder job: skip what is done, redo what changed, and never replace what a user edited."""

import shutil
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bgmsep.batch.manifest import Entry, Manifest
from bgmsep.batch.plan import check_distinct, collision
from bgmsep.batch.worker import Progress, file_duration_s, run_with_separator
from bgmsep.errors import BgmsepError, MediaError
from bgmsep.media import find_media
from bgmsep.pipeline.clean_file import Cleaned, write_drafts
from bgmsep.pipeline.job import Job
from bgmsep.pipeline.separator import Separator
from bgmsep.support import files
from bgmsep.support.files import digest, identity, same_file, stamp
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.batch.shared_job import SharedJob
    from bgmsep.tracks.teams import Sharing

_SURVEYS, _SHARED = ".bgmsep-surveys", ".bgmsep-shared.json"  # in the output folder


class _Drafted(NamedTuple):
    cleaned: Cleaned
    source_stamp: list[int]
    source_digest: str
    drafts: dict[Path, Path]  # by output
    digests: dict[Path, str]


class FolderJob:
    """Checks everything that can be checked before any work; `run` then does what is `pending`.

    Args:
        jobs: They share the first one's method, bank, references, strength, network, device and `overwrite`.
        manifest: Of the folder that holds their outputs.
        plot: Also draw each file.
        roots: The folders in which the sources were found. No original under them is ever replaced.

    Example:
        >>> out = Path("parts").absolute()
        >>> job = bgmsep.Job(Path("in.wav"), out / "start.flac", bgmsep.Options(end_s=2))
        >>> with bgmsep.Manifest.held(out) as manifest:
        ...     [cleaned.duration_s for _, cleaned in bgmsep.FolderJob([job], manifest).run()]
        [2.0]
    """

    def __init__(
        self, jobs: Sequence[Job], manifest: Manifest, *, plot: bool = False, roots: Sequence[Path] = ()
    ) -> None:
        self._options = options = jobs[0].options
        self._manifest, self._plot, self._identity = manifest, plot, Separator(options).identity()
        self._published: dict[Hashable, Path] = {}  # the source of each file that this run wrote
        outputs = [(job.source, output) for job in jobs for output in self._outputs(job)]
        check_distinct(outputs, [*(job.source for job in jobs), *options.files])
        if foreign := [(source, path) for source, path in outputs if path.exists() and not manifest.versions(path)]:
            check_distinct(foreign, (path for root in roots for path in find_media(root)))
            if not options.overwrite:
                raise MediaError(
                    f"{foreign[0][1]} exists and is not from bgmsep; choose another folder, or pass --overwrite"
                )
        for job in jobs if not options.overwrite else ():
            self._check_same_input(job)
        self._jobs = jobs
        self._shared: SharedJob | None = None
        self.pending = [job for job in jobs if not self._is_done(job)]

    def learn_tracks(self, *, jobs: int = 1, scheduler: str | None = None, progress: Progress | None = None) -> None:
        """Find which files share music, so that `run` cleans them jointly. A file whose group changed is `pending`."""
        from bgmsep.batch.shared_job import SharedJob

        sources, folder = (
            [job.source for job in self._jobs if job.options.has_music is not False],
            self._manifest.folder,
        )
        self._shared = shared = SharedJob(sources, self._options, folder / _SURVEYS, folder / _SHARED)
        if not shared.is_recalled or any(shared.names.get(job.source) and not self._is_done(job) for job in self._jobs):
            shared.find(jobs=jobs, scheduler=scheduler, progress=progress)
        self.pending = [job for job in self._jobs if not self._is_done(job)]

    def run(self, *, jobs: int = 1, scheduler: str | None = None) -> Iterator[tuple[Job, Cleaned | BgmsepError]]:
        """Each pending job with its result or its error, from `jobs` processes or a Dask cluster."""
        self._manifest.restrict(job.source for job in self.pending)
        surveys, alone = self._manifest.folder / _SURVEYS, [{job: list["Sharing"]() for job in self.pending}]
        work = partial(_draft, plot=self._plot, owner=self._manifest.draft_owner, surveys=surveys)
        for wave in self._shared.waves(self.pending, jobs=jobs, scheduler=scheduler) if self._shared else alone:
            yield from ((job, self._record(job, own)) for job, own in wave.items() if isinstance(own, BgmsepError))
            items = [(job, own) for job, own in wave.items() if isinstance(own, list)]
            parts_s = (file_duration_s(job.source, job.options.start_s, job.options.end_s) for job, _ in items)
            for (job, _), done in run_with_separator(
                work, items, self._options, jobs=jobs, scheduler=scheduler, identity=self._identity, durations_s=parts_s
            ):
                yield job, self._record(job, done)
        self._manifest.compact()
        if surveys.exists():  # they hold the inputs' sound, and only a job that was stopped needs them
            with files.writing(surveys):
                shutil.rmtree(surveys)

    def recorded(self, job: Job) -> Cleaned | BgmsepError:
        """What the manifest says of a job that has been run."""
        entry = self._manifest.entry(job.output) or {}
        if entry["status"] != "done":
            return BgmsepError(entry["error"])
        return Cleaned(job.output, job.music_output, entry["duration_s"], Findings.from_json(entry["findings"]))

    def _outputs(self, job: Job) -> list[Path]:
        return [*job.outputs, job.plot_output] if self._plot else job.outputs

    def _record(self, job: Job, done: _Drafted | BgmsepError) -> Cleaned | BgmsepError:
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
        options, shared = job.options, self._shared and self._shared.names.get(job.source)
        return {
            **self._identity,
            **({"shared": shared} if shared else {}),
            "events": options.events and [list(span) for span in options.events],
            "label": options.label,
            "has_music": options.has_music,
            "track": options.track,
            "part": [options.start_s, options.end_s] if options.is_part else None,
            **options.range_settings,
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
        for output in self._outputs(job):
            if manifest.name_of(output) not in entry["current"] or not output.exists():
                return False
            # An entry precedes its rename, so after a kill the older version may still be there.
            if (self._options.overwrite or len(manifest.versions(output)) > 1) and digest(output) != entry["written"][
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

    def _publish(self, job: Job, done: _Drafted) -> Cleaned:
        manifest, entry = self._manifest, self._entry(job)
        with files.publishing(done.drafts):
            for output in done.drafts:
                if other := self._published.get(identity(output)):  # where the disk ignores case
                    raise collision(other, job.source, output)
                if output.exists() and not self._options.overwrite and not manifest.owns(output):
                    raise MediaError(f"{output} was edited, so it is kept; move it away, or pass --overwrite")
            written = {manifest.name_of(output): file_digest for output, file_digest in done.digests.items()}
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
        self._published |= {identity(output): job.source for output in done.drafts}
        return done.cleaned


def _draft(
    item: tuple[Job, list["Sharing"]], separator: Separator, *, plot: bool, owner: str, surveys: Path
) -> _Drafted:
    """A worker's part. It writes only drafts; the parent gives them their names."""
    job, sharings = item
    source = files.Snapshot.of(job.source)
    partners = list({seat.clip.path for sharing in sharings for seat in sharing.team.seats})
    if sharings:
        from bgmsep.methods.cancel import has_tracks
        from bgmsep.pipeline.shared_tracks import SharingEngine
        from bgmsep.tracks.survey import Surveys

        # The separator is this item's own copy.
        separator.engine = SharingEngine(separator.engine, Surveys(surveys), sharings, has_tracks(separator.guide))
    with files.drafts_owned_by(owner):
        cleaned, drafts = write_drafts(job, separator, partners=partners)
        if plot:
            from bgmsep.report.figure import draw

            with files.writing(job.plot_output, *drafts.values()):
                image = draw(job, drafts[job.output], "png")
                drafts[job.plot_output] = files.draft_beside(job.plot_output, like=[job.source, *partners])
                drafts[job.plot_output].write_bytes(image)
    with files.writing(job.output, *drafts.values()):
        source_digest = digest(job.source)
        source.check()  # so the hash, the audio and the video are all of one file
        return _Drafted(cleaned, source.stamp, source_digest, drafts, {o: digest(d) for o, d in drafts.items()})
