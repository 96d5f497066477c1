"""A Hugging Face audio model whose hidden states follow time, as "hf:NAME": Whisper, wav2vec 2.0 and the like."""

import torch
import transformers
from torch import nn

from avel.config import Encoders
from avel.data.dataset import SECONDS
from avel.data.waveforms import RATE
from avel.encoders.hub import from_hub
from bgmsep import InputError

_WHISPER_POSITIONS = 50 * SECONDS


class HuggingFace(nn.Module):
    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()
        source, self.layer = settings.audio_weights or name, settings.audio_layer
        kinds = transformers.AutoFeatureExtractor, transformers.AutoModel
        self.extractor, model = from_hub(source, *kinds, "set encoders.audio_weights to its folder")
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        if self.layer > model.config.num_hidden_layers:
            raise InputError(f"{source} has {model.config.num_hidden_layers} layers; lower encoders.audio_layer")
        if model.config.model_type == "audio-spectrogram-transformer":
            raise InputError(f"the hidden states of {source} are patches, not time steps; choose another audio encoder")
        self.options: dict[str, int] = {}
        if model.config.model_type == "whisper":
            self._shorten_whisper()

    def _shorten_whisper(self) -> None:
        """It pads every input to 30 s; a third of its positions, and the layers that are read, are enough."""
        self.options = {"max_length": SECONDS * RATE}
        self.model.config.max_source_positions = _WHISPER_POSITIONS
        self.model.embed_positions = nn.Embedding.from_pretrained(
            self.model.embed_positions.weight[:_WHISPER_POSITIONS]
        )
        if 0 < self.layer < len(self.model.layers):
            self.model.layers, self.model.layer_norm, self.layer = self.model.layers[: self.layer], nn.Identity(), 0

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        inputs = self.extractor(list(sound.cpu().numpy()), sampling_rate=RATE, return_tensors="pt", **self.options)
        outputs = self.model(
            inputs[self.extractor.model_input_names[0]].to(sound.device), output_hidden_states=bool(self.layer)
        )
        states = outputs.hidden_states[self.layer] if self.layer else outputs.last_hidden_state
        return nn.functional.adaptive_avg_pool1d(states.mT, SECONDS).mT
