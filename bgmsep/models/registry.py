"""The table of models. It needs no NumPy, so that the command line's help can list them."""

from pathlib import Path

# Each name is a `bgmsep train --size`, with the fields in which its `unet.Architecture` differs from the default.
MODELS: dict[str, dict] = {
    "large": {"fine": 64, "coarse": 128, "whole": 256},
    "small": {},
}
# A model with a NAME.npz in this folder is also a `--prior`. The first such is the default.
# Weights carry their own architecture: the shipped `small` takes only the six mono planes.
SHIPPED = {name: path for name in MODELS if (path := Path(__file__).with_name(f"{name}.npz")).exists()}
# Where the music is loud, a model's mask is averaged with its partner's, which was trained on little else.
PARTNERS = {"large": "small"}
