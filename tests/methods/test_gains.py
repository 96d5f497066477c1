"""What each part of a method adds. Every test here fails if its part is switched off."""

import numpy as np
import pytest
import soundfile

from bgmsep import Bank, sdr, separate
from bgmsep.synthetic import scene
from tests.helpers import RATE, real_music


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """The class "right" is another take of the event, and "wrong" is hiss."""
    folder = tmp_path_factory.mktemp("sounds")
    soundfile.write(folder / "right.wav", scene.event(seed=9), RATE)
    soundfile.write(folder / "wrong.wav", np.diff(np.random.default_rng(0).normal(0, 0.1, RATE)), RATE)
    return Bank.build(events={label: folder / f"{label}.wav" for label in ("right", "wrong")})


def score(method, **options):
    """The mean SDR in dB of four events under equally loud recorded music. The mixtures score about 0."""
    (music,) = real_music(RATE, 1, 3)
    events = [scene.event(seed=seed)[: len(music)] for seed in range(4)]
    mixtures = [event + music * (event.std() / music.std()) for event in events]
    kept = [separate(mixture, RATE, method, **options).foreground for mixture in mixtures]
    return np.mean([sdr(estimate, event) for estimate, event in zip(kept, events, strict=True)])


def test_self_nmf_improves_on_the_networks_mask():
    assert score("self-nmf") > score("neural") + 0.3


def test_the_right_templates_improve_on_self_nmf(bank):
    assert score("template-nmf", bank=bank, label="right") > score("self-nmf") + 0.08


def test_without_the_network_the_right_templates_make_the_difference(bank):
    right, wrong = (score("template-nmf", bank=bank, label=label, prior=False) for label in ("right", "wrong"))
    assert right > score("self-nmf", prior=False) + 6
    assert right > wrong + 10


def test_lms_learns_its_filter_from_the_templates(bank):
    right, wrong = (score("lms", bank=bank, label=label, prior=False) for label in ("right", "wrong"))
    assert right > 10
    assert right > wrong + 10


def test_cancelling_a_known_track_beats_masking_it():
    assert score("lms", reference=(real_music(RATE, 1, 3), RATE)) > score("self-nmf") + 6


def test_the_stereo_wiener_filter_beats_a_shared_mask(event, music):
    truth = np.stack([event, 0.2 * event])
    mixture = truth + np.stack([0.2 * music, music])
    filtered = separate(mixture, RATE, "neural").foreground
    # With a silent third channel, all three share one mask.
    masked = separate(np.pad(mixture, ((0, 1), (0, 0))), RATE, "neural").foreground[:2]
    assert sdr(filtered, truth) > sdr(masked, truth) + 6
