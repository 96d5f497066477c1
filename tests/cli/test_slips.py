"""Easy mistakes get a message that names them."""

import json

import numpy as np
import pytest

import bgmsep
from bgmsep import InputError
from bgmsep.models.calibration import Calibration
from bgmsep.pipeline.detect_music import decide
from bgmsep.pipeline.segments import Segments
from tests.helpers import RATE, assert_refused, run


def test_a_batch_is_not_taken_for_one_recording_without_a_word():
    assert "call detect on each clip" in bgmsep.detect(np.zeros((4, 800)), RATE).notes[0]
    assert not bgmsep.detect(np.zeros((2, 800)), RATE).notes
    for call, remedy in ((bgmsep.separate, "separate_many"), (bgmsep.detect, "each clip")):
        for batch in ([np.zeros(800), np.zeros(900)], [np.zeros((2, 800))] * 2, np.zeros((40, 800))):
            with pytest.raises(InputError, match=remedy):
                call(batch, RATE)


def test_samples_are_not_taken_for_clips():
    with pytest.raises(InputError, match=r"audio\.T"):
        bgmsep.separate_many(np.zeros((3000, 2)), RATE)


@pytest.mark.parametrize("score", [bgmsep.sdr, bgmsep.si_sdr])
def test_scores_take_arrays_of_two_kinds(score):
    torch = pytest.importorskip("torch")
    estimate, truth = np.random.default_rng(0).normal(size=(2, 50))
    tensor = torch.tensor(estimate, requires_grad=True)
    assert score(tensor, truth) == score(estimate, torch.tensor(truth)) == score(list(estimate), list(truth))
    assert score(tensor, truth) == score(estimate, truth)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--only 1-2 --keep 0.5-3", "nothing is left to clean"),
        ("--only 1-2 --from 3 --to 4", "nothing is left to clean"),
        ("--only 1-2 3-4 -o s.wav", "repeat --only"),
        ("--only 10:20", "write 10-20"),
    ],
)
def test_slips_in_ranges_are_named(wav, arguments, words):
    assert_refused(run("clean", wav, *arguments.split(), cwd=wav.parent), words)


def test_ranges_without_music_are_shown_as_they_were_read():
    assert str(bgmsep.separate(np.zeros(RATE), RATE, only=[(0.1, 0.2)]).findings).endswith("in seconds: 0.1-0.2")


def test_an_example_past_the_end_is_named(wav):
    with pytest.raises(InputError, match=r"the example 50-55 is past the end.*5\.00 s"):
        bgmsep.clean_file(wav, examples=[(50, 55)])


def test_detect_reads_standard_input(wav):
    with wav.open("rb") as file:
        piped, named = json.loads(run("detect", "-", wav, "--format", "json", "-j", 1, stdin=file).stdout)
    assert piped == named | {"path": "-"}


def test_no_span_is_too_short_to_print():
    times = np.array([[0, 0.02, 4.99], [0.02, 4.99, 5]])
    segments = Segments(*times, np.array([1, 0, 1]), *np.ones((5, 3)))
    assert decide(segments, 5, Calibration(), None).music_spans == ((0, 0.2), (4.8, 5))
