"""Cancel the reference, or the bank's tracks, in each clip of a batch."""

from bgmsep.dsp.arrays import Array, namespace
from bgmsep.findings import Findings
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.reporting import no_music, report


def has_tracks(guide: Guide) -> bool:
    return guide.reference is not None or bool(guide.bank and guide.bank.tracks)


def cancel_tracks(clips: Clips, guide: Guide) -> tuple[Estimate, Array]:
    """The known music, and the frames (clips, frames) in which it plays."""
    from bgmsep.tracks import locate, remove

    sources = [tracks for tracks in (guide.reference, guide.bank and guide.bank.music) if tracks]
    layers = locate(clips.audio, clips.samples, clips.lengths, clips.sample_rate, sources)
    if not layers.count:
        return no_music(clips), namespace(clips.audio).zeros_like(clips.outside > 0)
    music, heard = remove(clips.spectrum, clips.frames, layers)
    playing = namespace(heard).any(heard, axis=0)
    matches = Deferred((heard,), lambda flags: [Findings(tracks=found) for found in layers.matches(flags)])
    return Estimate(clips.samples.keep(music), report("lms", clips, playing, matches)), playing
