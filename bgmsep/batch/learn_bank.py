"""Keep the tracks that clips share in a bank."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from bgmsep.bank import Bank
from bgmsep.bank.tracks import LONGEST_TRACK_S, EncodedTrack, encode, prepare
from bgmsep.batch.learning import blind_options, counted, find_sharings, hash_of
from bgmsep.batch.plan import inputs
from bgmsep.batch.worker import Progress, run_with_separator
from bgmsep.errors import BgmsepError, MediaError
from bgmsep.pipeline.learned_tracks import FEWEST_CLIPS, learn_track
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.separator import Separator
from bgmsep.support import PathLike, absolute
from bgmsep.support.files import writing
from bgmsep.tracks.survey import Surveys
from bgmsep.tracks.teams import Team


def learn_bank(
    clips: PathLike | Iterable[PathLike],
    *,
    into: Bank | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    scratch: PathLike | None = None,
    prior: bool | PathLike = True,
    device: str = "auto",
    progress: Progress | None = None,
) -> Bank:
    """Learn the tracks that three or more clips share, for cleaning clips that come later. `Bank.learn` calls this.

    Args:
        clips: Files, folders, or both. Files that cannot be read are passed over.
        into: A bank to add the tracks to; by default a new one.
        jobs: Processes. With more than one, a script must call this under `if __name__ == "__main__":`.
        scheduler: The address of a Dask cluster to run on. Its workers must see the clips and `scratch`.
        scratch: A folder in which a hidden one holds the work until it is done, so that a call that was
            stopped resumes. By default, a temporary one.
        prior: With `device`, as in `Options`.
        progress: Called with a step's name, its items done, and its items in all.

    Example:
        >>> bank = bgmsep.learn_bank("clips", into=bgmsep.Bank.build(music="song.mp3"))
        >>> [track.name for track in bank.tracks]
        ['song.mp3']
    """
    roots = [absolute(path) for path in ([clips] if isinstance(clips, str | os.PathLike) else clips)]
    blind, bank = blind_options(Options(prior=prior, device=device).for_workers()), into or Bank.build()
    with tempfile.TemporaryDirectory(prefix="bgmsep-") as temporary:
        surveys = Surveys(absolute(scratch or temporary) / f".bgmsep-learning-{hash_of(list(map(str, roots)))[:8]}")
        if not (sources := [source for root in roots for source in inputs(root, surveys.folder)]):
            raise MediaError(f"no audio or video was found in {', '.join(map(str, roots))}; check the path")
        sharings = find_sharings(sources, surveys, blind, jobs=jobs, scheduler=scheduler, progress=progress)
        by_track: dict[str, list[Team]] = defaultdict(list)
        for team in dict.fromkeys(sharing.team for own in sharings.values() for sharing in own):
            if len(team.seats) >= FEWEST_CLIPS and team.place.start_s < LONGEST_TRACK_S - 60:
                by_track[team.track].append(team)
        groups = [by_track[name] for name in sorted(by_track)]
        learned = run_with_separator(partial(_learn, surveys), groups, blind, jobs=jobs, scheduler=scheduler)
        for teams, parts in counted("learning", learned, len(groups), progress):
            if isinstance(parts, BgmsepError):
                raise BgmsepError(f"cannot learn the track in {teams[0].seats[0].clip.path}: {parts}")
            for track, paths in parts:
                bank.add_learned(track, paths)
        with writing(surveys.folder):
            shutil.rmtree(surveys.folder)
    return bank


def _learn(surveys: Surveys, teams: list[Team], blind: Separator) -> list[tuple[EncodedTrack, list[Path]]]:
    parts, name = list(learn_track(surveys, teams, blind)), teams[0].track
    return [
        (encode(prepare(f"{name} part {number}" if parts[1:] else name, part.audio, part.sample_rate)), part.clips)
        for number, part in enumerate(parts, 1)
    ]
