import numpy as np
import pytest
import soundfile

from bgmsep import InputError
from bgmsep.backend.devices import CPU
from bgmsep.methods import Guide, mask_music
from bgmsep.models.features import PLANES
from bgmsep.models.prior import Prior
from bgmsep.models.training import singing
from bgmsep.models.training.data import read_libraries
from bgmsep.models.training.mixtures import Mixer
from bgmsep.models.unet import SIZES, UNet
from bgmsep.pipeline.packing import ChunkRequest, pack
from bgmsep.synthetic import scene, sounds
from tests.helpers import RATE, assert_refused, run

NO_TORCH = "needs the train extra"


def vowels(pitch_hz=120.0, seconds=3):
    """A steady voice, in syllables."""
    time = np.arange(seconds * RATE) / RATE
    partials = sum(np.cos(2 * np.pi * pitch_hz * n * time) / n for n in range(1, 20))
    return (0.1 * partials * np.sin(4 * np.pi * time) ** 2).astype(np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, tune = tmp_path_factory.mktemp("data"), scene.music(20, 1)
    recordings = {
        "events": scene.event(20, 1),
        "music": np.stack([tune, np.roll(tune, 50)], axis=1),
        "speech": vowels(),
        "singing": vowels(220.0),
        "instruments": scene.music(4, 2),
        "rooms": 0.5 * np.exp(-np.arange(5000) / 500),
    }
    for kind, sound in recordings.items():
        (root / kind).mkdir()
        soundfile.write(root / kind / "1.wav", sound, RATE)
    return root


def folders_of(data):
    return {folder.name: [(folder, 1.0)] for folder in data.iterdir()}


@pytest.mark.parametrize("frames", [2, 40])
def test_training_and_inference_compute_the_same_network(rng, frames):
    torch = pytest.importorskip("torch", reason=NO_TORCH)
    from bgmsep.models.training.trainer import TorchUNet, initial_weights

    planes, shape = rng.standard_normal((2, frames, 256, PLANES), np.float32) / 2, SIZES["large"]
    weights = initial_weights(shape, 0)
    trained = TorchUNet(shape, {n: torch.from_numpy(w) for n, w in weights.items()}, torch)(torch.from_numpy(planes))
    for got, expected in zip(UNet(shape, weights, np)(planes), trained, strict=True):
        np.testing.assert_allclose(got, expected.numpy(), atol=2e-3, rtol=1e-3)


def test_synthesised_sounds_are_finite_and_audible(rng):
    made = [kind(rng, RATE) for kind in sounds.KINDS]
    made += [kind(rng, vowels(), 2 * RATE) for kind in [singing.rap, *[singing.sing] * 8]]
    assert all(np.isfinite(sound).all() and sound.std() > 1e-3 for sound in made)


@pytest.mark.parametrize("semitones", [-3, 7])
def test_a_voice_is_moved_to_the_pitch_asked_for(rng, semitones):
    moved = singing.analyse(singing.transpose(rng, vowels(120.0), semitones))
    assert np.median(moved.pitch_hz[moved.voiced]) == pytest.approx(120 * 2 ** (semitones / 12), rel=0.02)


def test_mixtures_cover_their_kinds_and_depend_on_the_step_alone(data, tmp_path):
    libraries = read_libraries(folders_of(data), tmp_path, steps=2, seed=0)
    mixer = Mixer(libraries, 0)
    planes, mixture, cross, event, active = mixer.batch(5, 60, 32)
    assert all(np.isfinite(field).all() for field in (planes, mixture, cross, event))
    assert (cross**2 <= 1.001 * mixture * event + 1e-9).all()  # Cauchy-Schwarz
    is_stereo, has_example, has_music = planes[..., 6].any((1, 2)), planes[..., -1].any((1, 2)), active.any(1)
    assert all(0 < kind.sum() < 60 for kind in (is_stereo, has_example, has_music))
    np.testing.assert_allclose(event[~has_music], mixture[~has_music], rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(mixer.batch(6, 2, 32)[0], Mixer(libraries, 0).batch(6, 2, 32)[0])


def test_a_stopped_run_resumes_exactly(data, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason=NO_TORCH)
    from bgmsep.models.training import trainer
    from bgmsep.models.training.run import Run

    monkeypatch.setattr(trainer, "_SAVE_EVERY", 2)
    monkeypatch.setattr(trainer, "_SHAPES", [(2, 32)])

    def start(name, **changes):
        options = {"size": "small", "steps": 4, "start_from": None, "bfloat16": False, "seed": 0, "overwrite": False}
        options |= {"learning_rate": 2e-3, "cool_down": 0.5}
        return Run(folders_of(data), tmp_path / name, **options | changes)

    *_, whole = start("whole.npz").train()
    assert next(start("stopped.npz").train()).step == 2
    resumed = start("stopped.npz")
    assert resumed.trainer.step == 2
    *_, last = resumed.train()
    for name, weight in whole.weights.items():
        np.testing.assert_array_equal(last.weights[name], weight)
    with pytest.raises(InputError, match="differs in its architecture"):
        start("stopped.npz", size="large")
    resumed.checkpoint.write_bytes(resumed.checkpoint.read_bytes()[:1000])
    with pytest.raises(InputError, match="damaged"):
        start("stopped.npz")


def test_the_train_command_learns_usable_weights(data, tmp_path, mixture, event):
    pytest.importorskip("torch", reason=NO_TORCH)
    folders = ["--events", f"{data}/events=2", "--music", data / "mus*"]
    assert run("train", *folders, "--steps", "60", "-o", "prior.npz", cwd=tmp_path).returncode == 0
    # So short a run is not yet sure enough that music plays for `separate` to act, so apply its mask directly.
    clips = pack([ChunkRequest(mixture[None], RATE)], Guide(None), CPU).clips
    output = Prior.load(tmp_path / "prior.npz").predict(clips.spectrum, clips.cell_power, clips.band_power)
    kept = mixture - mask_music(clips, output.mask, np.ones(1, bool))[0, 0]
    assert np.mean((kept - event) ** 2) < 0.5 * np.mean((mixture - event) ** 2)


def test_training_replaces_no_recording(data, wav):
    pytest.importorskip("torch", reason=NO_TORCH)
    assert_refused(run("train", data, "-o", wav, "--overwrite", cwd=wav.parent), "not a file of weights")
