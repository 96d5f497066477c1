"""What each network, and each way of telling bgmsep more, costs. Python calls have one thread."""

import shlex
from functools import partial

import noisereduce
import soundfile
import torch
from threadpoolctl import threadpool_limits
from torchaudio.models import hdemucs_high

import bgmsep
from bench import recipes
from bench.mixtures import RATE, field_clips, loud_clips
from bench.shared_tracks import make_clips
from bench.speed.arrays import padasip_nlms, separate
from bench.speed.inputs import corpus, named, sound, write_wav
from bench.speed.timing import BGMSEP, PEER, SMALL_ON_CPU, command, median, row
from bgmsep.models.registry import SHIPPED

CLIPS, BLOCK = 6, 1024


def rows(folder):
    with threadpool_limits(1):
        yield from networks()
        yield from told(corpus())
        yield from live()
    yield from commands(folder)


def networks():
    """HDemucs is untrained, which does not change its time."""
    audio, demucs = sound(10, channels=2), hdemucs_high(["drums", "bass", "other", "vocals"]).eval()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.inference_mode():
        theirs = median(partial(demucs, torch.from_numpy(audio)[None]), least_s=5)
    torch.set_num_threads(threads)
    for name in SHIPPED:
        ours = median(partial(separate, audio, RATE, prior=name))
        yield row(f"`separate`, {name}", named(10, channels=2), ours, {"torchaudio's HDemucs": theirs})


def told(data):
    clips = [(clip, recipes.prepare_templates([clip.event])) for clip in loud_clips(data, "full", CLIPS)]
    ours = median(lambda clip, _: separate(clip.mixture, RATE, examples=(clip.event[: 4 * RATE], RATE)), clips)
    theirs = median(lambda clip, templates: recipes.template_nmf(clip.mixture, templates), clips)
    yield row("`separate`, with a new example", named(10), ours, {"The paper's recipe, given templates": theirs})

    clips = [
        (clip, bgmsep.Separator(reference=clip.track, prior="small", device="cpu"))
        for clip in field_clips(data, "room", CLIPS)
    ]
    ours = median(lambda clip, separator: bgmsep.separate(clip.mixture, RATE, separator), clips)
    theirs = median(lambda clip, _: padasip_nlms(clip.mixture - clip.event, clip.mixture), clips[:1])
    yield row("`separate`, a song in a room", named(10), ours, {"padasip's NLMS, 128 taps": theirs})


def live():
    audio, rate = sound(30, 48_000, 2), 48_000

    def stream():
        cleaner = bgmsep.Stream(rate, channels=2, latency_s=1.0, prior="small", device="cpu")
        return [cleaner.process(audio[:, at : at + BLOCK]) for at in range(0, audio.shape[1], BLOCK)], cleaner.flush()

    def each_second():
        return [noisereduce.reduce_noise(audio[:, at : at + rate], rate) for at in range(0, audio.shape[1], rate)]

    peers = {"noisereduce, a second at a time": median(each_second)}
    yield row("`Stream`, 1 s of latency", named(30, rate, 2), median(stream), peers)


def commands(folder):
    size = 600, 48_000, 2
    source, given = write_wav(folder / "in.wav", *size), f"WAV, {named(*size)}"
    clean = BGMSEP, "clean", source, "--overwrite", *SMALL_ON_CPU
    yield row("`clean --only`, 30 s", given, command(*clean, "--only", "70-100"), {"*The whole file*": command(*clean)})
    middle = shlex.join([BGMSEP, "clean", "-", "-o", "-", *SMALL_ON_CPU])
    piped = f"cat {shlex.quote(str(source))} | {middle} > {shlex.quote(str(folder / 'piped.wav'))}"
    ours, theirs = command("sh", "-c", piped), command(*PEER, "to_wav", source, folder / "out")
    assert soundfile.info(folder / "piped.wav").frames == soundfile.info(source).frames
    yield row("`clean - -o -`", given, ours, {"noisereduce, on the file": theirs})

    make_clips(folder / "clips", count=100, songs=10)
    clean = BGMSEP, "clean", folder / "clips", *SMALL_ON_CPU, "-o"
    ours, blind = command(*clean, folder / "learned", "--learn-tracks"), command(*clean, folder / "blind")
    yield row("`clean --learn-tracks`", f"100 × FLAC, {named(10)}", ours, {"*A blind job*": blind})
