"""Find objects in clips with a pretrained detector, and cache the boxes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers

from avel.config import without_folders
from avel.data import cache
from avel.data.dataset import SECONDS, Clip
from avel.encoders import weights_digest
from avel.encoders.hub import from_hub
from bgmsep import InputError
from bgmsep.media import read_frames
from bgmsep.support import Snapshot, prefetch, progress_bar

_BATCH = 4


class Boxes(NamedTuple):
    frames: np.ndarray  # (n,), the frame of its clip that each box is in
    scores: np.ndarray
    labels: np.ndarray
    corners: np.ndarray  # (n, 4): left, top, right, bottom, as shares of the frame

    def where(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(*(column[chosen] for column in self))


class Detector:
    """A Hugging Face object detector, by name or folder, shown `frames` frames of each event at `size`."""

    def __init__(self, name: str, *, frames: int, size: int, device: torch.device) -> None:
        self.name, self.frames, self.size, self._device = without_folders(name), frames, size, device
        kinds = transformers.AutoImageProcessor, transformers.AutoModelForObjectDetection
        self._processor, model = from_hub(name, *kinds, "give --detector its folder")
        if "shortest_edge" in self._processor.size:  # others take only the size that they were trained at
            self._processor.size = {"shortest_edge": size, "longest_edge": 3 * size}
        self._key = cache.key_of(weights_digest(model), self._processor.to_dict(), size)
        self._model = model.eval().to(device)
        self.names: dict[int, str] = model.config.id2label

    def ids_of(self, objects: Sequence[str]) -> list[int]:
        """Of these kinds of object; or, given none, of all."""
        known, wanted = {name.lower() for name in self.names.values()}, {name.lower() for name in objects}
        if unknown := wanted - known:
            raise InputError(f"{self.name} knows no {min(unknown)!r}; use one of {', '.join(sorted(known - {'n/a'}))}")
        return [number for number, name in self.names.items() if name.lower() in (wanted or known)]

    def read(self, clip: Clip) -> np.ndarray:
        return read_frames(str(clip.video), self._times_s(clip), self.size)

    def boxes(self, clips: Sequence[Clip], work: Path) -> list[Boxes]:
        """Every candidate, however unsure, so that the threshold can change. Each clip is stored as it is done."""
        videos = {clip: Snapshot.of(Path(str(clip.video))) for clip in clips}
        digests = cache.content_digests([videos[clip].path for clip in clips], work)
        files = [
            work / "features" / f"boxes-{self._key}" / f"{cache.key_of(digest, self._times_s(clip).tolist())}.npy"
            for digest, clip in zip(digests, clips, strict=True)
        ]
        missing = {file: clip for file, clip in zip(files, clips, strict=True) if not file.exists()}
        with progress_bar(len(missing), "clip", desc="Finding objects", leave=False) as bar:
            for (file, clip), frames in zip(missing.items(), prefetch(self.read, missing.values()), strict=True):
                videos[clip].check()
                cache.store(file, self._detect(frames), like=videos[clip].path)
                bar.update()
        tables = (np.array(cache.mapped(file), np.float32) for file in files)
        return [Boxes(t[:, 0].astype(int), t[:, 1], t[:, 2].astype(int), t[:, 3:].clip(0, 1)) for t in tables]

    def _times_s(self, clip: Clip) -> np.ndarray:
        onset, offset = clip.event or (0, SECONDS)
        return clip.start_s + onset + (offset - onset) * (np.arange(self.frames) + 0.5) / self.frames

    @torch.inference_mode()
    def _detect(self, frames: np.ndarray) -> np.ndarray:
        """A row for each box: frame, score, label and corners."""
        found = []
        for some in torch.from_numpy(frames).permute(0, 3, 1, 2).split(_BATCH):
            inputs = self._processor(images=list(some), input_data_format="channels_first", return_tensors="pt")
            found += self._processor.post_process_object_detection(self._model(**inputs.to(self._device)), threshold=0)
        rows = [
            torch.column_stack([torch.full_like(one["scores"], number), one["scores"], one["labels"], one["boxes"]])
            for number, one in enumerate(found)
        ]
        return torch.cat(rows).cpu().numpy()
