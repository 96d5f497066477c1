import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import librosa
import numpy as np
import timm
import torch
import torchvision
import transformers

from avel.config import Encoders
from avel.encoders import IMAGENET, load_encoder, vggish, weights_digest
from bgmsep import InputError


@pytest.fixture
def sound():
    """Noise in the last second only."""
    noise = torch.randn(1, 160_000, generator=torch.Generator().manual_seed(0)) / 10
    return noise * (torch.arange(160_000) >= 144_000)


def test_vggish_patches_match_librosa_and_do_not_drift(sound):
    patches = vggish.LogMelPatches()(sound)[0].numpy()
    np.testing.assert_allclose(patches[:9], np.log(0.01), atol=1e-6)
    # librosa centres the 400-sample window in 512, and draws its triangles in hertz rather than mels.
    spectrum = np.abs(
        librosa.stft(sound[0, 144_000 - 56 :].numpy(), n_fft=512, hop_length=160, win_length=400, center=False)
    )
    triangles = librosa.filters.mel(sr=16000, n_fft=512, n_mels=64, fmin=125, fmax=7500, htk=True, norm=None)
    np.testing.assert_allclose(patches[9], np.log(triangles @ spectrum + 0.01).T[:96], atol=0.03)


def test_vggish_takes_torchaudios_weights_from_their_publisher(sound, monkeypatch):
    features, embeddings = vggish.build()
    published = torch.nn.ModuleDict({"features_network": features, "embedding_network": embeddings})
    assert sum(p.numel() for p in published.parameters()) == 72_141_184
    assert [int(key.split(".")[0]) for key in features.state_dict() if "weight" in key] == [0, 3, 6, 8, 11, 13]
    asked = []
    monkeypatch.setattr(
        torch.hub, "load_state_dict_from_url", lambda url, **o: asked.append((url, o)) or published.state_dict()
    )
    encoder = load_encoder("audio", Encoders())
    assert asked == [(vggish.URL, {"map_location": "cpu", "weights_only": True})]
    assert weights_digest(encoder) == weights_digest(published)
    assert encoder(sound).shape == (1, 10, 128)


def test_vgg19_is_torchvisions_with_channels_last(tmp_path):
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])
    torch.save({f"features.{key}": w for key, w in features.state_dict().items()}, tmp_path / "vgg19.pt")
    frames = torch.randint(256, (1, 3, 64, 96), dtype=torch.uint8)
    got = load_encoder("visual", Encoders(visual_weights=str(tmp_path / "vgg19.pt")))(frames)
    expected = features(torchvision.transforms.functional.normalize(frames / 255, *IMAGENET))
    torch.testing.assert_close(got[0, 4], expected[0, :, 1, 1])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("resnet18.a1_in1k", (4, 512)), ("vit_tiny_patch16_224", (16, 192)), ("swinv2_tiny_window8_256", (4, 768))],
)
def test_timm_models_give_locations_by_width(tmp_path, name, shape):
    torch.save(timm.create_model(name).state_dict(), tmp_path / "weights.pt")
    encoder = load_encoder(
        "visual", Encoders(visual=f"timm:{name}", visual_weights=str(tmp_path / "weights.pt"), size=64)
    )
    assert encoder(torch.zeros(2, 3, 64, 64, dtype=torch.uint8)).shape == (2, *shape)


def test_whisper_gives_one_row_for_each_second(tmp_path, sound):
    sizes = {
        "d_model": 24,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
    }
    transformers.WhisperModel(transformers.WhisperConfig(**sizes)).save_pretrained(tmp_path)
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path)
    encoder = load_encoder("audio", Encoders(audio=f"hf:{tmp_path}", audio_layer=1))
    rows = encoder(torch.cat([sound, sound.roll(-80_000)]))
    assert rows.shape == (2, 10, 24)
    assert set((rows[0] - rows[1]).norm(dim=1).topk(2).indices.tolist()) == {4, 9}


def test_lavishs_filterbank_has_one_image_for_each_second(sound):
    images = load_encoder("audio", Encoders(audio="filterbank"))(sound).view(10, 192, 192)
    assert images[:, :188].mean((1, 2)).argmax() == 9
    assert not images[:, 188:].any()


class Hostile:
    def __reduce__(self):
        return pytest.fail, ("a weights file was unpickled",)


@pytest.mark.parametrize("content", [None, {"features.0.weight": torch.zeros(1)}, Hostile()])
def test_missing_wrong_or_pickled_weights_are_an_error_not_a_random_start(tmp_path, content):
    if content is not None:
        torch.save(content, tmp_path / "weights.pt")
    for visual in ("vgg19", "timm:resnet18"):
        with pytest.raises(InputError, match="cannot load the weights"):
            load_encoder("visual", Encoders(visual=visual, visual_weights=str(tmp_path / "weights.pt")))
