"""`bgmsep score`, `demo`, `info` and `check-gpu`."""

import json
import math
import time
from pathlib import Path

import click

import bgmsep
from bgmsep.cli.common import PATH, Stretch, overwrite_option, printable

_LENGTH_SLACK_S = 0.1  # codecs pad the end


@click.command()
@click.argument("estimate", type=PATH)
@click.argument("truth", type=PATH)
@click.option("--mixture", type=PATH, help="The file before cleaning; adds the improvement over it.")
@click.option("--event", type=Stretch(), help="Score only this stretch, as 2.0:7.5.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON. An infinite score is null.")
def score(estimate: Path, truth: Path, mixture: Path | None, event: tuple[float, float] | None, as_json: bool) -> None:
    """Measure SI-SDR and SDR of ESTIMATE against the known clean file TRUTH."""
    from bgmsep.media import read

    wanted, rate = read(truth)
    sounds = {}
    for path in filter(None, (estimate, mixture)):
        sounds[path], own_rate = read(path)
        channels, samples = sounds[path].shape
        if (own_rate, channels) != (rate, len(wanted)) or abs(samples - wanted.shape[1]) > _LENGTH_SLACK_S * rate:
            raise bgmsep.InputError(
                f"{path} has {channels} ch, {samples / own_rate:.2f} s at {own_rate} Hz, but {truth} has "
                f"{len(wanted)} ch, {wanted.shape[1] / rate:.2f} s at {rate} Hz; score files of the same recording"
            )
    end = min(sound.shape[1] for sound in (wanted, *sounds.values()))
    span = slice(round(event[0] * rate), min(round(event[1] * rate), end)) if event else slice(end)
    scores = {}
    for key, name, metric in (("si_sdr", "SI-SDR", bgmsep.si_sdr), ("sdr", "SDR", bgmsep.sdr)):
        scores[f"{key}_db"] = after = metric(sounds[estimate][:, span], wanted[:, span])
        line = f"{name:6} {after:6.2f} dB"
        if mixture:
            before = metric(sounds[mixture][:, span], wanted[:, span])
            scores[f"{key}_improvement_db"] = after - before
            line += f"  ({after - before:+.2f} dB from {before:.2f} dB)"
        if not as_json:
            click.echo(line)
    if as_json:
        click.echo(
            json.dumps({key: round(value, 3) if math.isfinite(value) else None for key, value in scores.items()})
        )


@click.command()
@click.option("-o", "--output", type=PATH, help="The folder for the sounds.  [default: a new bgmsep-demo/]")
@overwrite_option
def demo(output: Path | None, overwrite: bool) -> None:
    """Synthesise a clip with music, clean it, and measure the result."""
    from bgmsep import media
    from bgmsep.support.files import check_outputs, unused_name
    from bgmsep.synthetic import scene

    folder = output or (Path("bgmsep-demo") if overwrite else unused_name(Path("bgmsep-demo")))
    paths = [folder / f"{name}.wav" for name in ("before", "after", "removed", "truth")]
    check_outputs(paths, overwrite=overwrite)
    event, music = scene.event(), scene.music()
    began = time.perf_counter()
    result = bgmsep.separate(event + music, scene.RATE)
    elapsed_ms = 1000 * (time.perf_counter() - began)
    before, after = (bgmsep.si_sdr(sound, event) for sound in (event + music, result.foreground))
    click.echo(f"A synthetic clip: a dog barks and a saw runs under music, for {len(event) / scene.RATE:.0f} s.")
    click.echo(f"{result.findings}, in {elapsed_ms:.0f} ms.")
    click.echo(
        f"SI-SDR went from {before:.1f} dB to {after:.1f} dB: an improvement of {after - before:.1f} dB.\nListen to:"
    )
    captions = ("the clip", "cleaned", "what was taken out", "the events alone")
    for path, sound, caption in zip(
        paths, (event + music, result.foreground, result.music, event), captions, strict=True
    ):
        media.write(path, sound, scene.RATE)
        click.echo(printable(f"  {path!s:{len(str(paths[2]))}}  {caption}"))


@click.command()
def info() -> None:
    """Show the version, the methods, and which device will be used and why."""
    from bgmsep.methods import method_names
    from bgmsep.pipeline.device_choice import LARGE_S, Auto

    click.echo(f"bgmsep {bgmsep.__version__}\nmethods: {', '.join(method_names())}")
    try:
        (device := Auto()).start()
    except bgmsep.DeviceError as error:
        click.echo(f"device: cpu ({error})")
    else:
        click.echo(
            f"device: cuda ({device.gpu}), which gave the CPU's result in a check\n"
            f"        cpu for a job of under {LARGE_S // 60} minutes of audio a core, which would not repay starting it"
        )


@click.command("check-gpu")
@click.option("--clips", type=click.IntRange(1, 1000), default=64, help="Ten-second clips to time.  [default: 64]")
def check_gpu(clips: int) -> int:
    """Compare the GPU's results and speed with the CPU's, on synthetic clips."""
    from bgmsep.pipeline.device_choice import choose_device
    from bgmsep.pipeline.gpu_check import compare_devices

    failed = False
    for row in compare_devices(choose_device("cuda"), clips):
        failed |= not row.agrees
        click.echo(row)
    return int(failed)
