"""Fit event and music templates to a clip."""

from functools import cached_property
from typing import NamedTuple

from bgmsep.backend.arrays import TINY, Array, fused, namespace
from bgmsep.dsp.factorisation import Factors, refine, start
from bgmsep.methods.interface import Clips
from bgmsep.methods.prediction import MaskEstimate


class Recipe(NamedTuple):
    event_templates: int  # fitted to the clip, beside any from a bank
    music_templates: int
    apart: int  # updates of each side on its own cells
    together: int  # updates of both on the whole clip


class Model(NamedTuple):
    """Band magnitudes (clips, BANDS, frames), where the clip's own have a mean of 1."""

    event: Array
    music: Array


class Fitter:
    """KL-NMF of the band magnitudes. `guided` and `plain` are the recipes with the prior and without."""

    def __init__(self, clips: Clips, prediction: MaskEstimate) -> None:
        self._frames, self._guess = clips.frames, prediction
        self._V = namespace(clips.audio).sqrt(clips.band_power)
        self._V /= clips.frames.overall_mean(self._V) + TINY
        self._music: dict[tuple[int, int], Factors] = {}  # fits with and without a bank share theirs

    def fit(self, guided: Recipe, plain: Recipe, known: Array | None = None) -> Model:
        """`known` event templates (clips, BANDS, n) are held fixed."""
        recipe = plain if self._guess.mask is None else guided
        held, music = 0 if known is None else known.shape[-1], self._fit_music(recipe.music_templates, recipe.apart)
        event = start(self._event_cells, recipe.event_templates, fixed=known, frames=self._frames)
        if self._guess.mask is None:
            # With no cells to learn from, the event is whatever the music's templates cannot explain.
            music = Factors(music.templates, music.activations + self._frames.mean(music.activations))
            both = refine(self._V, _beside(music, event), recipe.together, fixed=recipe.music_templates + held)
            return Model(both.model(slice(recipe.music_templates, None)), both.model(slice(recipe.music_templates)))
        event = refine(self._event_cells, event, recipe.apart, fixed=held)
        both, split = refine(self._V, _beside(event, music), recipe.together, fixed=held), event.templates.shape[-1]
        return Model(both.model(slice(split)), both.model(slice(split, None)))

    @cached_property
    def _event_cells(self) -> Array:
        share, inside = self._guess.mask, 1 - self._guess.outside
        return self._V * inside if share is None else _event_magnitudes(self._V, share, inside)

    def _fit_music(self, templates: int, updates: int) -> Factors:
        if (templates, updates) not in self._music:
            cells = self._V - self._event_cells
            self._music[templates, updates] = refine(cells, start(cells, templates, frames=self._frames), updates)
        return self._music[templates, updates]


@fused
def _event_magnitudes(magnitudes: Array, share: Array, inside: Array) -> Array:
    """`share` is of the power."""
    xp = namespace(share)
    event = xp.sqrt(share)
    return magnitudes * (event / (event + xp.sqrt(1 - share))) * inside


def _beside(first: Factors, second: Factors) -> Factors:
    xp = namespace(first.templates)
    return Factors(
        xp.concat([first.templates, second.templates], axis=-1),
        xp.concat([first.activations, second.activations], axis=-2),
    )
