import pytest

pytest.importorskip("timm", reason="needs the avel extra")

import torch
import transformers

from avel.models import Labels, Shape, load_model
from avel.models.cpsp import _segment_contrast, _video_contrast
from bgmsep import InputError

TINY_SWIN = {"backbone": "swinv2_tiny_window8_256", "size": 32, "untrained": True}
TINY_VIT = {"backbone": "vit_tiny_patch16_224", "size": 32, "depth": 2, "untrained": True}
CASES = [
    ("aveln", {}), ("aveln", {"variant": "residual"}), ("aveln", {"variant": "concatenation"}), ("cpsp", {}),
    ("cmbs", {}), ("lavish", TINY_SWIN), ("aveln", {"weak": True}), ("cpsp", {"weak": True}), ("cmbs", {"weak": True}),
    ("lavish", TINY_VIT),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "options", "published", "dead"),
    [
        ("aveln", {"variant": "concatenation"}, 1_335_246, 0),
        ("aveln", {"variant": "residual"}, 1_571_150, 0),
        ("aveln", {}, 1_571_150, 0),
        ("cpsp", {}, 1_658_062, 120_192),
        ("cmbs", {}, 13_544_537, 4_344_064),
        ("lavish", {"untrained": True}, 10_036_061, 0),
    ],
)
def test_parameter_counts_are_the_published_ones_less_the_dead(name, options, published, dead):
    with torch.device("meta"):
        model = load_model(name)(Shape(28), **options)
    assert sum(p.numel() for group, _ in model.parameter_groups() for p in group) == published - dead


def tiny_set(name, options):
    """Four clips of two classes. An event second has its class's pattern in both audio and video."""
    torch.manual_seed(0)
    is_raw = name == "lavish"
    shape, seconds = (Shape(2, 192 * 192, 3, 32 * 32), 3) if is_raw else (Shape(2, 16, 12, 4), 10)
    classes, segments = torch.tensor([0, 1, 0, 1]), torch.full((4, seconds), 2)
    for row, start in enumerate((0, 1, 1, 0) if is_raw else (0, 2, 5, 3)):
        segments[row, start : start + (2 if is_raw else 5)] = classes[row]
    audio = torch.randn(3, shape.audio)[segments] + 0.1 * torch.randn(4, seconds, shape.audio)
    visual = torch.randn(3, shape.locations, shape.visual)[segments] + 0.1 * torch.randn(4, seconds, shape.locations, 1)
    model = load_model(name)(shape, **options)
    return (
        model,
        (audio, 60 * visual + 128 if is_raw else visual),
        Labels(classes, None if model.weak else segments),
        segments,
    )


def step(model, optimiser, inputs, labels):
    optimiser.zero_grad()
    sum(model.losses(model(*inputs), labels).values()).backward()
    optimiser.step()


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_every_parameter_and_every_loss_term_has_a_gradient(name, options):
    model, inputs, labels, _ = tiny_set(name, options)
    parameters = {key: p for key, p in model.named_parameters() if p.requires_grad}
    for term in model.losses(model(*inputs), labels._replace(clip=torch.tensor([0, 0, 1, 1]))).values():
        gradients = torch.autograd.grad(term, list(parameters.values()), retain_graph=True, allow_unused=True)
        assert max(g.abs().max() for g in gradients if g is not None) > 1e-6
    optimiser = torch.optim.Adam(parameters.values(), 1e-3)
    for _ in range(3):  # LAVISH's two gates start shut, and open one step after the other
        step(model, optimiser, inputs, labels)
    assert [key for key, p in parameters.items() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_each_model_overfits_a_tiny_set(name, options):
    model, inputs, labels, segments = tiny_set(name, options)
    optimiser = torch.optim.Adam(
        [p for p in model.parameters() if p.requires_grad], 3e-4 if name in ("cmbs", "lavish") else 3e-3
    )

    def has_learned():
        with torch.no_grad():
            predicted = model.eval().predict(model(*inputs))
        if model.weak:  # told only the class, it owes only the class
            return all(
                set(row.tolist()) - {2} == {label} for row, label in zip(predicted, labels.clip.tolist(), strict=True)
            )
        return torch.equal(predicted, segments)

    assert not has_learned()
    for _ in range(30):
        for _ in range(5):
            step(model.train(), optimiser, inputs, labels)
        if has_learned():
            break
    assert has_learned()


def test_the_two_head_rule_can_say_background():
    outputs = {"event": torch.tensor([[0.1, -0.1, 0.0]]), "clip": torch.tensor([[0.0, 0.0, 1.0]])}
    assert load_model("cpsp")(Shape(3)).predict(outputs).tolist() == [[2, 3, 3]]


def test_contrastive_terms_match_hand_calculations():
    east, north = torch.eye(2)
    # Each event second: positives sum to 2 e^(1/0.6), and the one negative is e^0.
    got = _segment_contrast(torch.stack([east, east, north])[None], torch.tensor([[1.0, 1, 0]]))
    assert got.item() == pytest.approx(0.09024, abs=1e-4)
    # Clips 0 and 1 are classmates √2 apart; the stranger is 0 from one and √2 from the other, and has no classmate.
    got = _video_contrast(torch.stack([east, north, east])[:, None], torch.tensor([0, 0, 1]), margin=0.2, nearest=3)
    assert got.item() == pytest.approx((2**0.5 + 0.2 + 0.2 + 0) / 3, abs=1e-4)


def test_lavish_with_shut_gates_is_its_frozen_backbone():
    model, (audio, visual), _, _ = tiny_set("lavish", TINY_SWIN)
    model.head = torch.nn.Identity()
    from avel.encoders import normalise

    with torch.no_grad():
        expected = model.eval().backbone(normalise(visual[0].mT.reshape(3, 3, 32, 32)))
        torch.testing.assert_close(model(audio, visual)["segments"][0, :, :768], expected, atol=1e-4, rtol=1e-4)
    assert not any(key.startswith("backbone") for key in model.learned_state())


@pytest.mark.parametrize("family", ["ViT", "Dinov2"])
def test_lavish_with_shut_gates_is_the_hubs_own_vit(family, tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    config = getattr(transformers, f"{family}Config")(**sizes, intermediate_size=64)
    published = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    for parameter in published.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    published.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(image_mean=[0.4] * 3, image_std=[0.2] * 3).save_pretrained(tmp_path)
    model, (audio, visual), _, _ = tiny_set("lavish", {"backbone": f"hf:{tmp_path}", "size": 32})
    model.head = torch.nn.Identity()
    with torch.no_grad():
        tokens = published.base_model((visual[0].mT.reshape(3, 3, 32, 32) / 255 - 0.4) / 0.2).last_hidden_state
        torch.testing.assert_close(model.eval()(audio, visual)["segments"][0, :, :32], tokens.mean(1))
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match="cannot load the weights"):
        tiny_set("lavish", {"backbone": f"hf:{tmp_path}", "size": 32})
