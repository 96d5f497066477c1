"""Models from the Hugging Face hub, or from a folder."""

from typing import Any

import transformers

from avel.encoders import loading


def from_hub(source: str, preprocessor: Any, model: Any, remedy: str) -> tuple[Any, Any]:
    """Load with these two Auto classes. No code from the hub is run, and no weight starts at random."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(repr(source), f"check the name and the network, or {remedy}"):
        prepare = preprocessor.from_pretrained(source, trust_remote_code=False)
        loaded, found = model.from_pretrained(source, trust_remote_code=False, output_loading_info=True)
        if missing := [key for key in found["missing_keys"] if "masked_spec_embed" not in key]:  # used only to train
            raise KeyError(f"it lacks {min(missing)}")
    return prepare, loaded.float()
