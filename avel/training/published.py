"""AVE's published .h5 features, copied row by row into the cache."""

from pathlib import Path

import h5py

from avel.data import cache
from bgmsep import InputError


def published_rows(folder: Path, kind: str, work: Path, *, noisy: bool = False) -> list[Path]:
    """The cache file of each row. `kind` is "audio" or "visual"; the `noisy` rows, if there, are all background."""
    path = folder / f"{kind}_feature{'_noisy' * noisy}.h5"
    if noisy and not path.exists():
        return []
    try:
        target = work / "features" / f"{kind}-{cache.key_of(cache.content_digests([path], work))}"
        with h5py.File(path) as file:
            rows = file["avadataset"]
            files = [target / f"{number}.npy" for number in range(len(rows))]
            for number, output in enumerate(files):
                if not output.exists():
                    row = rows[number]  # channels are last, as the models want them
                    cache.store(
                        output, row if kind == "audio" else row.reshape(1, len(row), -1, row.shape[-1]), like=path
                    )
    except (OSError, KeyError) as error:
        raise InputError(f"cannot read AVE's features from {path} ({error}); check data.features") from error
    return files
