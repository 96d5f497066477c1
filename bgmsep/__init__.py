"""Remove background music from audio and video, and keep everything else."""

import lazy_loader

__version__ = "0.1.0"

# Raise this whenever the same input, options and weights would give another output, as after a change to a method,
# the starter bank or the media layer. Folder jobs and avel then redo what they stored.
ALGORITHM_REVISION = 5

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
__all__ += ["ALGORITHM_REVISION"]
