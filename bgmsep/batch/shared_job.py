"""The part of a folder job that `--learn-tracks` adds: who shares what, and each team's estimate while it is needed."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bgmsep.batch.learning import blind_options, find_sharings, hash_of, read_json, write_json
from bgmsep.batch.worker import Progress, run_with_separator
from bgmsep.errors import BgmsepError
from bgmsep.pipeline.job import Job
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.separator import Separator
from bgmsep.pipeline.shared_tracks import ESTIMATE_PARTS, estimate_team
from bgmsep.support.files import stamp
from bgmsep.tracks.survey import Surveys
from bgmsep.tracks.teams import Sharing

_WAVE = 1024  # stretches whose music waits on disk at one time


class SharedJob:
    """`surveys` holds audio while the job runs. `record` stays, and holds only hashes of the inputs and the teams."""

    def __init__(self, sources: Sequence[Path], options: Options, surveys: Path, record: Path) -> None:
        self._sources, self._blind = sources, blind_options(options)
        self._surveys, self._record = Surveys(surveys), record
        self._company = hash_of(Separator(self._blind).identity(), [(str(path), stamp(path)) for path in sources])
        self.sharings: dict[Path, list[Sharing]] = {}
        recorded = read_json(record)
        self.is_recalled = isinstance(recorded, dict) and self._company in recorded
        # For each source, the names of its stretches' results; from the last run, if no source has changed.
        self.names = dict(zip(sources, recorded[self._company], strict=True)) if self.is_recalled else {}

    def find(self, *, jobs: int, scheduler: str | None, progress: Progress | None) -> None:
        self.sharings = find_sharings(
            self._sources, self._surveys, self._blind, jobs=jobs, scheduler=scheduler, progress=progress
        )
        self.names = {source: [sharing.name for sharing in self.sharings.get(source, ())] for source in self._sources}
        write_json(self._record, {self._company: list(self.names.values())}, self._sources)

    def waves(
        self, pending: Sequence[Job], *, jobs: int, scheduler: str | None
    ) -> Iterator[dict[Job, list[Sharing] | BgmsepError]]:
        """The jobs, some at a time, once their music is estimated. It is removed when the next are asked for."""
        shared = {job: self.sharings.get(job.source, []) for job in pending}
        order = sorted(shared, key=lambda job: [(s.team.track, s.team.place) for s in shared[job][:1]])
        totals = itertools.accumulate(len(shared[job]) for job in order)
        for _, members in itertools.groupby(zip(order, totals, strict=True), lambda pair: pair[1] // _WAVE):
            wave = {job: shared[job] for job, _ in members}
            needed = [sharing for own in wave.values() for sharing in own]
            teams = list(dict.fromkeys(s.team for s in needed if not self._surveys.holds(s.name, ESTIMATE_PARTS)))
            work = partial(estimate_team, self._surveys)
            done = run_with_separator(work, teams, self._blind, jobs=jobs, scheduler=scheduler) if teams else ()
            errors = {team: BgmsepError(f"cannot learn its track: {error}") for team, error in done if error}
            yield {job: next((errors[s.team] for s in own if s.team in errors), own) for job, own in wave.items()}
            for sharing in needed:
                self._surveys.remove(sharing.name, ESTIMATE_PARTS)
