"""Keep the tracks that clips share in a bank."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from bgmsep.bank import Bank
from bgmsep.bank.tracks import LONGEST_TRACK_S, EncodedTrack, encode, prepare
from bgmsep.batch.learning import check_can_learn, counted, find_sharings
from bgmsep.batch.plan import inputs
from bgmsep.batch.worker import Progress, run_with_separator
from bgmsep.errors import BgmsepError, MediaError
from bgmsep.pipeline.learned_tracks import FEWEST_CLIPS, learn_track
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.separator import Separator
from bgmsep.support import PathLike, absolute
from bgmsep.tracks.grouping import Sharing
from bgmsep.tracks.survey import Surveys


def learn_bank(
    clips: PathLike | Iterable[PathLike],
    *,
    into: Bank | None = None,
    jobs: int = 1,
    prior: bool | PathLike = True,
    device: str = "auto",
    progress: Progress | None = None,
) -> Bank:
    """Learn the tracks that three or more clips share, for cleaning clips that come later. `Bank.learn` calls this.

    Args:
        clips: Files, folders, or both. Files that cannot be read are passed over.
        into: A bank to add the tracks to; by default a new one.
        jobs: Processes. With more than one, a script must call this under `if __name__ == "__main__":`.
        prior: With `device`, as in `Options`.
        progress: Called with a step's name, its items done, and its items in all.

    Example:
        >>> bank = bgmsep.learn_bank("clips", into=bgmsep.Bank.build(music="song.mp3"))
        >>> [track.name for track in bank.tracks]
        ['song.mp3']
    """
    roots = [absolute(path) for path in ([clips] if isinstance(clips, str | os.PathLike) else clips)]
    options, bank = Options(prior=prior, device=device).for_workers(), into or Bank.build()
    check_can_learn(options)
    with tempfile.TemporaryDirectory(prefix="bgmsep-") as scratch:
        if not (sources := [source for root in roots for source in inputs(root, Path(scratch))]):
            raise MediaError(f"no audio or video was found in {', '.join(map(str, roots))}; check the path")
        by_track: dict[str, set[Sharing]] = defaultdict(set)
        for sharings in find_sharings(sources, Path(scratch), options, jobs=jobs, progress=progress).values():
            for sharing in sharings:
                if len(sharing.links) >= FEWEST_CLIPS - 1 and sharing.offset_s < LONGEST_TRACK_S - 60:
                    by_track[sharing.track].add(sharing)
        groups = [sorted(by_track[name]) for name in sorted(by_track)]
        learned = run_with_separator(partial(_learn, Surveys(Path(scratch))), groups, options, jobs=jobs)
        for group, parts in counted("learning", learned, len(groups), progress):
            if isinstance(parts, BgmsepError):
                raise BgmsepError(f"cannot learn the track in {group[0].stretch.clip.path}: {parts}")
            for track, paths in parts:
                bank.add_learned(track, paths)
    return bank


def _learn(surveys: Surveys, group: list[Sharing], separator: Separator) -> list[tuple[EncodedTrack, list[Path]]]:
    parts, name = list(learn_track(separator.engine, surveys, group)), group[0].track
    return [
        (encode(prepare(f"{name} part {number}" if parts[1:] else name, part.audio, part.sample_rate)), part.clips)
        for number, part in enumerate(parts, 1)
    ]
