"""Cancel the reference, or the bank's tracks, in each clip of a batch."""

import numpy as np

from bgmsep.dsp.arrays import namespace
from bgmsep.findings import Findings
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import report


def has_tracks(guide: Guide) -> bool:
    return guide.reference is not None or bool(guide.bank and guide.bank.tracks)


def cancel_tracks(clips: Clips, guide: Guide) -> tuple[Estimate, np.ndarray]:
    """The known music, and the frames (clips, frames) in which it plays."""
    from bgmsep.tracks import remove_tracks

    sources = [tracks for tracks in (guide.reference, guide.bank and guide.bank.music) if tracks]
    removed = [
        remove_tracks(clips.audio[i, ...], clips.spectrum[i, ...], clips.sample_rate, sources)
        for i in range(len(clips))
    ]
    playing = np.stack([r.playing for r in removed])
    findings = report("lms", clips, playing, [Findings(tracks=tuple(r.matches)) for r in removed])
    return Estimate(namespace(clips.audio).stack([r.music for r in removed]), findings), playing
