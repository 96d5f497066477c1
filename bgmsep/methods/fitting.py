"""Fit event and music templates to a clip."""

from typing import NamedTuple

from bgmsep.dsp.arrays import TINY, Array, namespace
from bgmsep.dsp.factorisation import Factors, refine, start
from bgmsep.dsp.masks import soft_mask
from bgmsep.methods.interface import Clips
from bgmsep.methods.listening import Guess


class Recipe(NamedTuple):
    event_templates: int  # fitted to the clip, beside any from a bank
    music_templates: int
    apart: int  # updates of each side on its own cells
    together: int  # updates of both on the whole clip


class Model(NamedTuple):
    """Band magnitudes (clips, BANDS, frames), in the units of the clips' own."""

    event: Array
    music: Array

    @property
    def event_share(self) -> Array:
        return soft_mask(self.event, self.music)


def fit(clips: Clips, guess: Guess, recipe: Recipe, known: Array | None = None) -> Model:
    """KL-NMF of the band magnitudes. `known` event templates (clips, BANDS, n) are held fixed."""
    xp = namespace(clips.audio)
    V = xp.sqrt(clips.band_power)
    scale = xp.mean(V, axis=(-2, -1), keepdims=True) + TINY
    V /= scale
    held = 0 if known is None else known.shape[-1]
    if guess.event_share is None:
        event_cells, music_cells = V * (1 - guess.outside), V * guess.outside
    else:
        event_cells = V * soft_mask(guess.event_share, 1 - guess.event_share, exponent=0.5) * (1 - guess.outside)
        music_cells = V - event_cells
    event = start(event_cells, recipe.event_templates, fixed=known)
    music = refine(music_cells, start(music_cells, recipe.music_templates), recipe.apart)
    if guess.event_share is None:
        # With no cells to learn from, the event is whatever the music's templates cannot explain.
        music = Factors(music.templates, music.activations + xp.mean(music.activations, axis=-1, keepdims=True))
        both = _beside(music, event)
        both = refine(V, both, recipe.together, fixed=recipe.music_templates + held)
        split = recipe.music_templates
        return Model(both.model(slice(split, None)) * scale, both.model(slice(split)) * scale)
    event = refine(event_cells, event, recipe.apart, fixed=held)
    both, split = refine(V, _beside(event, music), recipe.together, fixed=held), event.templates.shape[-1]
    return Model(both.model(slice(split)) * scale, both.model(slice(split, None)) * scale)


def _beside(first: Factors, second: Factors) -> Factors:
    xp = namespace(first.templates)
    return Factors(
        xp.concat([first.templates, second.templates], axis=-1),
        xp.concat([first.activations, second.activations], axis=-2),
    )
