import numpy as np
import pytest
import soundfile

from bgmsep import InputError, scene
from bgmsep.devices import CPU
from bgmsep.methods import Guide
from bgmsep.methods.masking import mask_music
from bgmsep.prior.model import SHIPPED, Prior
from bgmsep.prior.network import Network
from bgmsep.prior.training import singing, sounds
from bgmsep.separation.packing import Order, pack
from tests.helpers import RATE, run

NO_TORCH = "needs the train extra"


def test_the_shipped_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert SHIPPED.stat().st_size < 2_000_000
    Prior.shipped().save(tmp_path / "copy.npz")
    for name, weight in Prior.load(tmp_path / "copy.npz").weights.items():
        np.testing.assert_array_equal(weight, Prior.shipped().weights[name])


def test_newer_weights_are_refused(tmp_path):
    np.savez(tmp_path / "new.npz", format_version=2)
    with pytest.raises(InputError, match="upgrade bgmsep"):
        Prior.load(tmp_path / "new.npz")


@pytest.mark.parametrize("frames", [2, 40])
def test_training_and_inference_compute_the_same_network(rng, frames):
    torch = pytest.importorskip("torch", reason=NO_TORCH)
    from bgmsep.prior.training.trainer import TorchNetwork

    planes, weights = rng.standard_normal((2, frames, 256, 6), np.float32) / 2, Prior.shipped().weights
    trained = TorchNetwork({name: torch.from_numpy(w) for name, w in weights.items()}, torch)(torch.from_numpy(planes))
    for got, expected in zip(Network(weights, np)(planes), trained, strict=True):
        np.testing.assert_allclose(got, expected.numpy(), atol=2e-3, rtol=1e-3)


def test_synthesised_training_sounds_are_finite_and_audible(rng, music, event):
    made = [kind(rng, RATE) for kind in sounds.KINDS] + [singing.add_singer(rng, music[: 3 * RATE], event)]
    assert all(np.isfinite(sound).all() and sound.std() > 1e-3 for sound in made)


def test_the_train_command_learns_usable_weights(tmp_path, mixture, event):
    pytest.importorskip("torch", reason=NO_TORCH)
    for name, sound in (("events", scene.event(20, 1)), ("music", scene.music(20, 1))):
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / "1.wav", sound, RATE)
    arguments = "train --events events=2 --music music --speech events --steps 60 -o prior.npz"
    assert run(*arguments.split(), cwd=tmp_path).returncode == 0
    # So short a run is not yet sure enough that music plays for `separate` to act, so apply its mask directly.
    clips = pack([Order(mixture[None], RATE)], Guide(None), CPU).clips
    hearing = Prior.load(tmp_path / "prior.npz").hear(clips.spectrum, clips.cell_power, clips.band_power)
    kept = mixture - mask_music(clips, hearing.event_share, np.ones(1, bool))[0, 0]
    assert np.mean((kept - event) ** 2) < 0.5 * np.mean((mixture - event) ** 2)
