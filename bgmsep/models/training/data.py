"""From folders of recordings to the libraries that mixtures are drawn from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import soxr
from tqdm import trange

from bgmsep.models.training import singing
from bgmsep.models.training.library import Library, Storage, Take, join
from bgmsep.models.training.sources import Libraries
from bgmsep.synthetic.sounds import RATE, Rng, synthesise_event

Folders = Mapping[str, Sequence[tuple[Path, float]]]  # for each kind, folders and how often each is drawn

_STORAGE = {
    "events": Storage(90, RATE),
    "speech": Storage(30, 32000, drop_pauses=True),
    "singing": Storage(240, RATE, drop_pauses=True),
    "songs": Storage(240, RATE, stereo=True),
    "music": Storage(70, RATE, stereo=True, drop_pauses=True),
    "instruments": Storage(60, RATE),
    "rooms": Storage(3, RATE),
}
_MOST_SYNTHESISED = {"events": 1200, "sung": 1500, "rapped": 200, "transposed": 400, "spoken": 200}
_VOICE_S, _VOICE_RATE = 12, 32000


def read_libraries(folders: Folders, cache: Path, *, steps: int, seed: int) -> Libraries:
    """Decode the folders, and synthesise further events and voices from them. Both are kept in `cache`."""
    read = {
        kind: Library.blend([(Library.read(path, storage, cache), weight) for path, weight in folders.get(kind, ())])
        for kind, storage in _STORAGE.items()
    }
    speech, solo = read["speech"], read["singing"]

    def synthesised(name: str, origin: Library | None, make: Callable[[Rng], np.ndarray]) -> Library:
        count = min(_MOST_SYNTHESISED[name], steps) if origin is None or origin else 0
        key = [name, count, seed, origin.chances.tolist() if origin else None]
        return Library.cached(cache, key, _synthesise(name, count, seed, make))

    events = synthesised("events", None, lambda rng: synthesise_event(rng, 8))
    sung = synthesised("sung", speech, lambda rng: singing.sing(rng, _voice(rng, speech, 7), _VOICE_S * RATE))
    rapped = synthesised("rapped", speech, lambda rng: singing.rap(rng, _voice(rng, speech, 9), _VOICE_S * RATE))
    transposed = synthesised(
        "transposed", solo, lambda rng: singing.transpose(rng, _voice(rng, solo, _VOICE_S), int(rng.integers(-3, 11)))
    )
    # Speech through the same resynthesis, so that its artefacts are no sign of music.
    spoken = synthesised(
        "spoken", speech, lambda rng: singing.transpose(rng, _voice(rng, speech, _VOICE_S), rng.uniform(-2, 6))
    )
    return Libraries(
        events=_blend((read["events"], 0.86), (events, 0.14)),
        music=read["music"],
        speech=_blend((speech, 0.94), (spoken, 0.06)),
        vocals=_blend((sung, 0.48), (rapped, 0.07), (transposed, 0.2), (solo, 0.25)),
        songs=read["songs"],
        instruments=read["instruments"],
        rooms=read["rooms"],
    )


def _blend(*parts: tuple[Library, float]) -> Library:
    return Library.blend([(library, weight) for library, weight in parts if library])


def _voice(rng: Rng, library: Library, seconds: float) -> np.ndarray:
    takes = library.choose(rng, related=1 + 2 * (rng.random() < 0.3))
    return soxr.resample(join(rng, takes, int(seconds * takes[0].rate))[0], takes[0].rate, RATE, "MQ")


def _synthesise(name: str, count: int, seed: int, make: Callable[[Rng], np.ndarray]) -> Iterator[tuple[str, Take]]:
    rng = np.random.default_rng([seed, *name.encode()])
    for number in trange(count, desc=f"Synthesising ({name})", disable=None, leave=False):
        if (sound := soxr.resample(make(rng).astype(np.float32), RATE, _VOICE_RATE, "MQ")).any():
            yield str(number), Take(sound[None], _VOICE_RATE)
