"""Tiny substitutes for the paper's datasets and for the detector."""

import shutil
import tomllib
from pathlib import Path

import h5py
import pytest
import torch
import transformers

from avel.config import template
from avel.data.dataset import SPLITS
from avel.studies.class_map import INFERRED

PUBLISHED = Path(__file__).parents[3] / "shared/annotations"
needs_labels = pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published label files in ../shared")

PAIRS = tomllib.loads(INFERRED.read_text("utf-8"))["classes"]
# A training clip for every paired class, and one of the first class for each other split.
_CLIPS = [*((label, "train") for label in range(len(PAIRS))), (0, "val"), (0, "test")]


def save_ave(folder, videos, **settings):
    """The classes that no pair names have a row each, and no video."""
    _start(folder, videos, kind="ave", **settings)
    names = [*PAIRS, *(f"other {number}" for number in range(28 - len(PAIRS)))]
    clips = [*_CLIPS, *((label, "train") for label in range(len(PAIRS), len(names)))]
    rows = [f"{names[label]}&ave{number}&good&2&7\n" for number, (label, _) in enumerate(clips)]
    (folder / "Annotations.txt").write_text("".join(rows))
    for split in SPLITS:
        with h5py.File(folder / f"{split}_order.h5", "w") as file:
            file["order"] = [number for number, (_, own) in enumerate(clips) if own == split]


def save_ave_pm(folder, videos, **settings):
    _start(folder, videos, kind="ave-pm", **settings)
    names = [*PAIRS.values(), *(f"other {number}" for number in range(86 - len(PAIRS)))]
    tables = {
        "class_name_mapping": ["class_id,class_name", *(f"{label},{name}" for label, name in enumerate(names))],
        "PM400-to-AVEPM": ["sample_id,video_id,onset,offset,haveBGM"],
        **{split: ["sample_id,onset,offset,label"] for split in SPLITS},
    }
    for number, (label, split) in enumerate(_CLIPS):
        tables["PM400-to-AVEPM"].append(f"{number},ave-pm{number},2,7,{int(number != 1)}")
        tables[split].append(f"{number},2,7,{label}")
    for name, rows in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(rows))


def _start(folder, videos, kind, **settings):
    (folder / "videos").mkdir(parents=True)
    for number in range(len(_CLIPS)):
        shutil.copy(videos / f"{number % 3:05d}.mp4", folder / f"videos/{kind}{number}.mp4")
    (folder / "avel.toml").write_text(template(kind=kind, annotations=".", **settings))


def save_detector(folder, **size):
    """A DETR that always sees a person in the middle 40% of the lower half."""
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], out_features=["stage1"])
    layers = {f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 4))}
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=16, num_queries=2, id2label={0: "cat", 1: "person"}, **layers
    )
    model = transformers.DetrForObjectDetection(config).requires_grad_(False)
    outputs = (
        (model.class_labels_classifier, torch.tensor([0.0, 4.0, 0.0])),
        (model.bbox_predictor.layers[-1], torch.tensor([0.5, 0.75, 0.4, 0.5]).logit()),
    )
    for layer, bias in outputs:
        layer.weight.zero_()
        layer.bias.copy_(bias)
    model.save_pretrained(folder)
    transformers.DetrImageProcessor(size=size).save_pretrained(folder)
