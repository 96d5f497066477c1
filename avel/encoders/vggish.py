"""VGGish (Hershey et al., 2017), with its final ReLU and without PCA, as AVE and AVE-PM use it."""

import torch
from torch import nn

from avel.config import Encoders
from avel.data.dataset import SECONDS
from avel.data.waveforms import RATE
from avel.encoders import loading, read_weights

URL = "https://download.pytorch.org/torchaudio/models/vggish.pt"
_PATCH_SAMPLES = 400 + 95 * 160  # 96 frames


class LogMelPatches(nn.Module):
    """(clips, samples) to (clips, SECONDS, 96, 64). Patch t starts at second t, so that none drifts."""

    def __init__(self) -> None:
        super().__init__()
        mel = 1127 * torch.log1p(
            torch.tensor([125, 7500, *torch.linspace(0, RATE / 2, 257)], dtype=torch.float64) / 700
        )
        edges, bins = torch.linspace(mel[0], mel[1], 66, dtype=torch.float64), mel[2:, None]
        step = edges[1] - edges[0]
        self.register_buffer(
            "triangles", (1 - (bins - edges[1:-1]).abs() / step).clamp(min=0).float(), persistent=False
        )
        self.register_buffer("window", torch.hann_window(400), persistent=False)

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        frames = sound.view(len(sound), SECONDS, RATE)[..., :_PATCH_SAMPLES].unfold(-1, 400, 160)
        return torch.log(torch.fft.rfft(frames * self.window, 512).abs() @ self.triangles + 0.01)


class Vggish(nn.Module):
    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()
        self.patches = LogMelPatches()
        self.features, self.embeddings = build()
        with loading("VGGish", f"fetch {URL}, and set encoders.audio_weights to it"):
            weights = read_weights(settings.audio_weights, URL)
            # torchaudio and torchvggish name the two parts differently.
            renamed = {
                k.replace("features_network", "features").replace("embedding_network", "embeddings"): w
                for k, w in weights.items()
            }
            self.load_state_dict({key: w for key, w in renamed.items() if not key.startswith("pproc")})

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        maps = self.features(self.patches(sound).flatten(0, 1)[:, None])
        return self.embeddings(maps.permute(0, 2, 3, 1).flatten(1)).unflatten(0, (len(sound), SECONDS))


def build() -> tuple[nn.Sequential, nn.Sequential]:
    features, channels = nn.Sequential(), 1
    for stage in ((64,), (128,), (256, 256), (512, 512)):
        for width in stage:
            features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)])
            channels = width
        features.append(nn.MaxPool2d(2))
    embeddings = nn.Sequential()
    for inputs, outputs in ((12288, 4096), (4096, 4096), (4096, 128)):
        embeddings.extend([nn.Linear(inputs, outputs), nn.ReLU(inplace=True)])
    return features, embeddings
