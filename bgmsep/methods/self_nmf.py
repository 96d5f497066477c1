"""Self NMF: music and event templates, both fitted to the recording itself."""

from functools import cached_property
from typing import NamedTuple

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, fused, namespace
from bgmsep.dsp.factorisation import Factors, refine, start
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import blend, log_odds, mask_music
from bgmsep.methods.music_alone import Passage
from bgmsep.methods.prediction import MaskEstimate, predict
from bgmsep.methods.reporting import no_music, report


class Recipe(NamedTuple):
    event_templates: int  # fitted to the clip, beside any from a bank
    music_templates: int
    apart: int  # updates of each source on its masked spectrogram
    together: int  # updates of both on the whole clip


# Three event templates would do better on steady sounds, but cannot follow a call's pitch.
GUIDED = Recipe(event_templates=12, music_templates=40, apart=6, together=3)
PLAIN = Recipe(event_templates=2, music_templates=24, apart=15, together=15)


def self_nmf(clips: Clips, guide: Guide, prediction: MaskEstimate | None = None) -> Estimate:
    prediction = prediction or predict(clips, guide, or_plain=True, if_music=True)
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    fitter = Fitter(clips, prediction)
    mask = blend(clips, prediction, log_odds(*fitter.fit(GUIDED, PLAIN)), fitter.passage.leak_odds())
    music = mask_music(clips, mask, prediction.music_active)
    return Estimate(music, report("self-nmf", clips, prediction.music_active, network=prediction.by_network))


class Fitter:
    """KL-NMF of the band magnitudes. `guided` and `plain` are the recipes with the prior and without."""

    def __init__(self, clips: Clips, prediction: MaskEstimate) -> None:
        self.passage, self._is_guided = Passage.of(clips, prediction), prediction.by_network
        self._frames, self._V = self.passage.lengths, namespace(clips.audio).sqrt(self.passage.frames.power)
        self._V /= self._frames.overall_mean(self._V) + TINY
        self._music: dict[tuple[int, int], Factors] = {}  # fits with and without a bank share theirs

    def fit(self, guided: Recipe, plain: Recipe, known: Array | None = None) -> tuple[Array, Array]:
        """The event's and the music's magnitudes (clips, BANDS, frames), with `known` event templates held fixed."""
        recipe = guided if self._is_guided else plain
        held, music = 0 if known is None else known.shape[-1], self._fit_music(recipe.music_templates, recipe.apart)
        event = start(self._event_cells, recipe.event_templates, fixed=known, frames=self._frames)
        if not self._is_guided:
            # With no cells to learn from, the event is whatever the music's templates cannot explain.
            music = Factors(music.templates, music.activations + self._frames.mean(music.activations))
            both = refine(self._V, _concatenate(music, event), recipe.together, fixed=recipe.music_templates + held)
            return self._own(both, slice(recipe.music_templates, None)), self._own(both, slice(recipe.music_templates))
        event = refine(self._event_cells, event, recipe.apart, fixed=held)
        both = refine(self._V, _concatenate(event, music), recipe.together, fixed=held)
        split = event.templates.shape[-1]
        return self._own(both, slice(split)), self._own(both, slice(split, None))

    def _own(self, factors: Factors, components: slice) -> Array:
        return Factors(factors.templates, factors.activations[..., self.passage.own]).model(components)

    @cached_property
    def _event_cells(self) -> Array:
        mask, inside = self.passage.frames.mask, 1 - self.passage.frames.outside
        return _event_magnitudes(self._V, mask, inside) if self._is_guided else self._V * inside

    def _fit_music(self, templates: int, updates: int) -> Factors:
        if (templates, updates) not in self._music:
            cells = self._V - self._event_cells
            self._music[templates, updates] = refine(cells, start(cells, templates, frames=self._frames), updates)
        return self._music[templates, updates]


@fused
def _event_magnitudes(magnitudes: Array, mask: Array, inside: Array) -> Array:
    """The event's part of the magnitudes, for a `mask` of power."""
    xp = namespace(mask)
    event = xp.sqrt(mask)
    return magnitudes * (event / (event + xp.sqrt(1 - mask))) * inside


def _concatenate(first: Factors, second: Factors) -> Factors:
    xp = namespace(first.templates)
    return Factors(
        xp.concat([first.templates, second.templates], axis=-1),
        xp.concat([first.activations, second.activations], axis=-2),
    )
