"""The shipped weights' scores on real recordings, mixed here. Only new weights should change them."""

from pathlib import Path

import numpy as np
import pytest

from bgmsep import detect, separate
from bgmsep.media import read_mono
from tests.helpers import RATE, improvement

SAMPLES = 6 * RATE


def recording(name):
    sound = np.resize(read_mono(Path(__file__).with_name("data") / f"{name}.ogg", RATE), SAMPLES)
    return 0.05 * sound / sound.std()


@pytest.mark.parametrize(
    ("prior", "event", "music", "event_above_db", "gain_db"),
    [
        ("large", "voice", ["tune"], 0, 7.09),
        ("large", "voice", ["tune"], 15, 3.25),
        ("large", "steam", ["tune", "singer"], 0, 8.84),
        ("small", "voice", ["tune"], 0, 7.75),
        ("small", "steam", ["tune", "singer"], 0, 7.60),
    ],
)
def test_the_network_gains_what_it_did(prior, event, music, event_above_db, gain_db):
    truth = recording(event)
    mixture = truth + sum(map(recording, music)) * 10 ** (-event_above_db / 20)
    kept = separate(mixture, RATE, "neural", prior=prior).foreground
    assert improvement(kept, mixture, truth) == pytest.approx(gain_db, abs=0.1)


@pytest.mark.parametrize("prior", ["large", "small"])
@pytest.mark.parametrize("name", ["voice", "steam", "tune"])
def test_music_is_told_from_other_sounds(prior, name):
    assert detect(recording(name), RATE, prior=prior).has_music == (name == "tune")
