"""Find which files of a folder share music: survey each, index them all, and look each one up.

Every step stores its result for each file, so a run that was killed goes on where it stopped.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bgmsep.bank.fingerprint import to_mono_8k
from bgmsep.batch.worker import Progress, run_with_separator
from bgmsep.dsp.stft import Stft
from bgmsep.errors import BgmsepError, InputError
from bgmsep.media import AudioStream
from bgmsep.pipeline.chunks import bounds
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator
from bgmsep.support.files import Snapshot, atomic, digest, stamp
from bgmsep.support.processes import Item, Result, run_each
from bgmsep.tracks import partners
from bgmsep.tracks.partners import Link, Stretch
from bgmsep.tracks.survey import Clip, Surveys, kept_share
from bgmsep.tracks.teams import Sharing, form_teams

LONGEST_S = 1200  # a survey holds its file's sound whole; longer files are cleaned alone
_TURNED_DOWN = 0.95  # of the foreground; the rest lets music that the network missed be fingerprinted


def blind_options(options: Options) -> Options:
    """Those with which files and their common sound are separated. Refuses what cannot be combined with learning."""
    conflicts = {
        "--method": options.method != "auto",
        "--no-prior": options.prior is False,
        "--reference": bool(options.reference),
        "--track": options.track is not None,
        "--from and --to": options.is_part,
    }
    if given := [name for name, is_given in conflicts.items() if is_given]:
        raise InputError(f"--learn-tracks cannot be combined with {given[0]}; leave one of them out")
    return Options(prior=options.prior, device=options.device)


def find_sharings(
    sources: Sequence[Path],
    surveys: Surveys,
    blind: Options,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> dict[Path, list[Sharing]]:
    """The stretches of each source whose music others also hold.

    A source that cannot be read has none; cleaning it will say why.
    """
    folder, identity = surveys.folder, Separator(blind).identity()
    names = {source: hash_of(str(source), stamp(source), identity) for source in sources}
    clips = {source: _recall(surveys, source, name) for source, name in names.items()}
    missing = [(source, names[source]) for source, clip in clips.items() if clip is None]
    work = partial(_survey, surveys, hash_of(identity))
    done = run_with_separator(work, missing, blind, jobs=jobs, scheduler=scheduler, identity=identity)
    for (source, _), clip in counted("listening", done, len(missing), progress):
        clips[source] = None if isinstance(clip, BgmsepError) else clip

    by_key = {clip.key: clip for clip in clips.values() if clip}  # files of equal content are one clip
    distinct = [by_key[key] for key in sorted(by_key)]
    index = hash_of(sorted(by_key))
    _write_index(surveys, index, distinct)
    links = {clip: read_json(folder / f"{index}.{clip.key}.json") for clip in distinct}
    unmatched = [clip for clip, found in links.items() if found is None]
    matched = run_each(partial(_match, surveys, index), unmatched, jobs=min(jobs, len(unmatched)), scheduler=scheduler)
    for surveyed, found in counted("matching", matched, len(unmatched), progress):
        if isinstance(found, BgmsepError):
            raise BgmsepError(f"cannot match {surveyed.path}: {found}; run again, or remove {folder} first")
        links[surveyed] = found

    by_stretch = {
        stretch: [Link(by_key[key], offset_s, speed, tuple(heard), score) for key, offset_s, speed, heard, score in own]
        for clip, found in links.items()
        for stretch, own in zip(_stretches(clip), found, strict=True)
    }
    sharings: dict[str, list[Sharing]] = defaultdict(list)
    for team in form_teams(by_stretch):
        for seat in team.seats:
            sharings[seat.clip.key] += [Sharing(stretch, seat, team) for stretch in seat.served]
    return {source: sharings[clip.key] for source, clip in clips.items() if clip and sharings[clip.key]}


def counted(
    step: str, results: Iterable[tuple[Item, Result]], total: int, progress: Progress | None
) -> Iterator[tuple[Item, Result]]:
    for done, result in enumerate(results if total else (), 1):
        if progress:
            progress(step, done, total)
        yield result


def _survey(surveys: Surveys, settings: str, item: tuple[Path, str], separator: Separator) -> Clip | None:
    """None for a file that cannot take part."""
    source, name = item
    snapshot, sound = Snapshot.of(source), AudioStream.open(source, salvage=True)
    if sound.channels > 2 or sound.duration_s > LONGEST_S:
        return None
    rate, stems = sound.sample_rate, []
    for foreground, music in separator.stream(sound.blocks(0, LONGEST_S), Recording(rate)):
        stems.append(np.stack([(foreground + music).mean(0), foreground.mean(0)], dtype=np.float32))
    if not stems:
        return None
    whole, foreground = np.concatenate(stems, axis=1)[:, None, :]
    del stems
    clip = Clip(source, hash_of(digest(source), settings), rate, sound.channels, whole.shape[1])
    snapshot.check()
    kept = kept_share(whole, foreground, Stft.for_rate(rate))
    surveys.write(clip, to_mono_8k(whole, rate), to_mono_8k(whole - _TURNED_DOWN * foreground, rate), kept)
    write_json(surveys.folder / f"{name}.json", clip[1:], source)
    return clip


def _recall(surveys: Surveys, source: Path, name: str) -> Clip | None:
    fields = read_json(surveys.folder / f"{name}.json")
    return Clip(source, *fields) if fields and surveys.holds(fields[0]) else None


def _write_index(surveys: Surveys, name: str, clips: Sequence[Clip]) -> None:
    sources = [clip.path for clip in clips]
    for part, array in zip(("prints", "starts"), partners.build_index(surveys, clips), strict=True):
        surveys.save(f"{name}.{part}", array, sources)
    write_json(surveys.folder / f"{name}.json", [clip[1:] for clip in clips], sources)


@lru_cache(maxsize=1)
def _indexed(listing: Path) -> list[Clip]:
    """Matching reads only the surveys, so the clips need no paths."""
    return [Clip(Path(), *fields) for fields in json.loads(listing.read_bytes())]


def _match(surveys: Surveys, index: str, clip: Clip) -> list[list[tuple]]:
    """The links of each of the clip's stretches, with the partner's key for its `Clip`."""
    listing, found = surveys.folder / f"{index}.json", []
    clips, prints, starts = _indexed(listing), surveys.load(f"{index}.prints"), surveys.load(f"{index}.starts")
    with threadpool_limits(1, "blas"):
        for stretch in _stretches(clip):
            links = partners.find_links(surveys, stretch, clips, prints, starts)
            found.append([(link.clip.key, *link[1:]) for link in links])
    write_json(surveys.folder / f"{index}.{clip.key}.json", found, listing)
    return found


def _stretches(clip: Clip) -> list[Stretch]:
    rate = clip.sample_rate
    return [Stretch(clip, start / rate, end / rate) for start, end in bounds(clip.samples, rate)]


def hash_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def write_json(path: Path, value: object, like: Path | Sequence[Path]) -> None:
    with atomic(path, like) as draft:
        draft.write_text(json.dumps(value), "ascii")


def read_json(path: Path) -> Any:
    """None if it is missing or cut short, so that it is made again."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
