import json

import numpy as np
import pytest

import bgmsep
from bgmsep import InputError, MediaError, separate
from bgmsep.backend.arrays import power, sum_channels
from bgmsep.dsp import bands, templates
from bgmsep.models.features import MONO_PLANES, PLANES, input_planes
from bgmsep.models.prior import Prior
from bgmsep.models.registry import SHIPPED
from bgmsep.models.unet import SIZES, UNet
from tests.helpers import RATE, improvement


def planes_of(audio, example=None):
    spectrum = bgmsep.Stft.for_rate(RATE).forward(np.atleast_2d(audio)[None])
    cell_power = sum_channels(power(spectrum))
    known = None if example is None else templates.summarise([templates.describe(example)]).spectra.T[None]
    return input_planes(spectrum, cell_power, bands.pool(cell_power), templates=known)[0], bands.pool(cell_power)[0].T


def rewritten(path, **changes):
    Prior.shipped().save(path)
    with np.load(path) as stored:
        arrays = {**stored, **changes}
    np.savez(path, **arrays)
    return path


def test_the_shipped_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert SHIPPED["small"].stat().st_size < 2_000_000
    Prior.shipped().save(tmp_path / "copy.npz")
    copy = Prior.load(tmp_path / "copy.npz")
    assert copy.architecture == Prior.shipped().architecture
    for name, weight in copy.weights.items():
        np.testing.assert_array_equal(weight, Prior.shipped().weights[name])


def test_weights_carry_their_architecture(tmp_path, mixture):
    weights = {name: np.zeros(shape, np.float32) for name, shape in SIZES["large"].weight_shapes().items()}
    weights["presence.bias"] += 9
    Prior(SIZES["large"], weights).save(tmp_path / "half.npz")
    result = separate(mixture, RATE, "neural", prior=tmp_path / "half.npz")
    np.testing.assert_allclose(result.foreground, mixture / 2, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "upgrade bgmsep"),
        ({"presence.bias": np.full((1, 1), np.nan)}, "damaged"),
        ({"architecture": json.dumps({"fine": 7})}, "not a file of prior weights"),
        ({"architecture": json.dumps({"up_dilations": [0, 1]})}, "not a file of prior weights"),
    ],
)
def test_newer_or_damaged_weights_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Prior.load(rewritten(tmp_path / "weights.npz", **changes))


def test_weights_replace_only_weights(wav):
    before = wav.read_bytes()
    with pytest.raises(MediaError, match="not a file of weights"):
        Prior.shipped().save(wav)
    assert wav.read_bytes() == before


def test_a_model_is_chosen_by_name(mixture):
    by_name, by_path = (separate(mixture, RATE, prior=choice).foreground for choice in ("small", SHIPPED["small"]))
    np.testing.assert_array_equal(by_name, by_path)
    with pytest.raises(InputError, match="small"):
        separate(mixture, RATE, prior="smal")


def test_neural_is_the_network_alone_and_messages_name_what_worked(mixture, event):
    result = separate(mixture, RATE, "neural")
    assert improvement(result.foreground, mixture, event) > 8
    assert str(result.findings).startswith("the network found music")
    assert str(separate(mixture, RATE).findings).startswith("the network and self-nmf found music")
    assert str(separate(mixture, RATE, prior=False).findings).startswith("self-nmf found music")
    with pytest.raises(InputError, match="--no-prior"):
        separate(mixture, RATE, "neural", prior=False)


def test_two_equal_channels_look_like_mono_at_any_gain(mixture):
    mono = planes_of(mixture)[0]
    assert not mono[..., MONO_PLANES:].any()
    np.testing.assert_allclose(planes_of(np.stack([mixture, mixture]) / 1024)[0], mono, atol=2e-3)


def test_a_source_to_one_side_is_off_the_centre_but_in_the_dominant_direction(event, music):
    placed = np.stack([event, 0.4 * np.roll(event, 2)])
    planes, band_power = planes_of(placed)
    off_centre, off_dominant = np.moveaxis(planes[band_power > band_power.mean()][:, MONO_PLANES:][:, :2], -1, 0)
    assert off_centre.min() > 1
    assert np.median(off_dominant) < 0.05
    wide, _ = planes_of(placed + 0.1 * np.stack([music, -music]))
    assert np.median(wide[band_power < 1e-6 * band_power.mean()][:, MONO_PLANES + 1]) > 0.5


def test_an_example_claims_the_cells_of_its_own_sound(mixture, event, music):
    share = planes_of(mixture, example=bgmsep.synthetic.scene.event(seed=4))[0][..., PLANES - 2] / 2
    wanted, other = (planes_of(sound)[1] for sound in (event, music))
    assert np.average(share, weights=wanted) > np.average(share, weights=other) + 0.3


def test_the_partner_speaks_only_where_music_is_loud(mixture, event, music):
    def difference(audio):
        both, alone = (separate(audio, RATE, "neural", prior=p, only=[(0, 9)]) for p in ("large", SHIPPED["large"]))
        return np.abs(both.foreground - alone.foreground).max()

    assert difference(event + 0.02 * music) == 0
    assert difference(mixture) > 1e-3
    assert Prior.shipped("small").digest in Prior.shipped("large").digest


def test_no_mask_is_made_for_a_clip_without_music(event, monkeypatch):
    monkeypatch.delattr(UNet, "decode")
    np.testing.assert_array_equal(separate(event, RATE).foreground, event)
