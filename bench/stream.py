"""How far `bgmsep.Stream` falls short of cleaning a whole clip, whether its seams click, and how fast it is.

Each 10 s clip gets a new stream, so the gains include its start, when it has heard little. "Late" is the shortfall
in the last 5 s. "Seams" is the power of the removed sound's second difference where two returned blocks meet, over
that in the 3 ms around: clicks show as well above 0 dB. Speed is by CPU time, for a stream that has been running.
"""

import time

import numpy as np

import bgmsep
from bench.mixtures import LENGTH, RATE, Clip, Corpus, corpus_parser, field_clips, loud_clips
from bench.score import si_sdr

BLOCK, NEAR = 1024, 64  # samples
SCENES = ("sung", "vlog", "vlog-stereo", "everyday")
LATE = slice(LENGTH // 2, None)


def returned(stream: bgmsep.Stream, audio: np.ndarray) -> list[np.ndarray]:
    blocks = (stream.process(audio[..., start : start + BLOCK]) for start in range(0, audio.shape[-1], BLOCK))
    return [block for block in blocks if block.size]


def row(name: str, clips: list[Clip], separator: bgmsep.Separator, latency_s: float) -> str:
    gains, late, seams = [], [], []
    for clip in clips:
        stream = bgmsep.Stream(RATE, clip.mixture.ndim, latency_s, separator)
        blocks = [*returned(stream, clip.mixture), stream.flush()]
        whole, live = bgmsep.separate(clip.mixture, RATE, separator).foreground, np.concatenate(blocks, axis=-1)
        before, *after = (si_sdr(sound, clip.event) for sound in (clip.mixture, whole, live))
        gains.append(np.subtract(after, before))
        late.append(np.subtract(*(si_sdr(sound[..., LATE], clip.event[..., LATE]) for sound in (whole, live))))
        roughness = np.atleast_2d(np.diff(clip.mixture - live, 2) ** 2).sum(0)
        around = roughness[np.cumsum([block.shape[-1] for block in blocks[:-1]])[:, None] - 1 + np.arange(-NEAR, NEAR)]
        seams += [powers[NEAR] / powers.mean() for powers in around if powers.any()]
    whole_db, live_db = np.mean(gains, axis=0)
    figures = (whole_db, live_db, whole_db - live_db, np.mean(late), 10 * np.log10(np.mean(seams)))
    return f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |"


def speed(clips: list[Clip], separator: bgmsep.Separator, latency_s: float) -> float:
    first, *rest = (clip.mixture for clip in clips)
    returned(stream := bgmsep.Stream(RATE, first.ndim, latency_s, separator), first)
    began = time.process_time()
    for audio in rest:
        returned(stream, audio)
    return len(rest) * LENGTH / RATE / (time.process_time() - began)


def main() -> None:
    parser = corpus_parser(__doc__, clips=24)
    parser.set_defaults(split="validation")
    parser.add_argument("--latency", type=float, default=1.0, metavar="SECONDS")
    parser.add_argument("--prior", default=True, help="a shipped model's name, or a file of weights")
    options = parser.parse_args()
    corpus, separator = Corpus(options.corpus, options.split), bgmsep.Separator(prior=options.prior, device="cpu")
    print("| Clips (SI-SDR gain, dB) | Whole | Stream | Shortfall | Late | Seams |\n" + "|---" * 6 + "|")
    for name in (*SCENES, "blind-full"):
        clips = (
            field_clips(corpus, name, options.clips) if name in SCENES else loud_clips(corpus, "full", options.clips)
        )
        print(row(name, list(clips), separator, options.latency), flush=True)
    for kind in ("full", "stereo"):
        times = speed(loud_clips(corpus, kind, 7), separator, options.latency)
        print(f"{'mono' if kind == 'full' else kind}: {times:.0f}x real time")


if __name__ == "__main__":
    main()
