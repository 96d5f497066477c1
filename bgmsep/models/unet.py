"""The network that makes the mask: its forward pass, written once for NumPy, CuPy and (in training) torch.

A U-Net of three levels. *Fine* sees 4 bands of one frame, *coarse* 16 bands of two frames, and
*whole* every band of two frames. Activations are (clips, frames, positions, channels), so that
every layer is one matrix product.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bgmsep.backend.arrays import Array, Namespace, at_least, squared_norm
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.models.features import MONO_PLANES, PLANES
from bgmsep.models.registry import MODELS

_PATCH = 4
_FINE_POSITIONS = BANDS // _PATCH
_COARSE_POSITIONS = _FINE_POSITIONS // _PATCH
_TIME, _FREQUENCY = 1, 2


@dataclass(frozen=True)
class Architecture:
    """The network's shape, which a file of weights carries."""

    planes: int = PLANES
    fine: int = 32  # channels at each level
    coarse: int = 64
    whole: int = 128
    down_dilations: tuple[int, ...] = (1, 2)  # one for each residual block
    whole_dilations: tuple[int, ...] = (1, 3, 9)
    up_dilations: tuple[int, ...] = (1, 4)

    @classmethod
    def from_json(cls, text: str) -> "Architecture":
        fields: dict[str, Any] = dict(json.loads(text))
        fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        architecture = cls(**fields)
        dilations = architecture.down_dilations + architecture.whole_dilations + architecture.up_dilations
        if architecture.planes not in (MONO_PLANES, PLANES) or min(dilations) < 1:
            raise ValueError(f"{architecture} is no network")
        return architecture

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Every weight's name and shape."""
        fine, coarse, whole = self.fine, self.coarse, self.whole
        layers = {
            "stem": (3 * _PATCH * self.planes, fine),
            "fine.down.out": (3 * fine, fine),
            "to_coarse": (2 * _PATCH * fine, coarse),
            **_block_shapes("down", self.down_dilations, coarse, taps=3),
            "to_whole": (_COARSE_POSITIONS * coarse, whole),
            **_block_shapes("whole", self.whole_dilations, whole, taps=1),
            "from_whole.out": (whole, _COARSE_POSITIONS * coarse),
            "similarity": (whole, 64),
            "recall.in": (coarse, coarse),
            "recall.out": (coarse, coarse),
            **_block_shapes("up", self.up_dilations, coarse, taps=3),
            "from_coarse": (coarse, 2 * _PATCH * fine),
            "fine.context": (fine, fine),
            "fine.up": (3 * fine, fine),
            "mask": (fine, _PATCH),
            "skip.mask": (fine, _PATCH),
            "presence": (whole, 1),
        }
        positions = {"stem": _FINE_POSITIONS, "fine.up": _FINE_POSITIONS, "to_coarse": _COARSE_POSITIONS}
        return layers | {f"{name}.bias": (positions.get(name, 1), outputs) for name, (_, outputs) in layers.items()}


def _block_shapes(stage: str, dilations: tuple[int, ...], width: int, taps: int) -> dict[str, tuple[int, int]]:
    inputs = {"in": 3 * width, "context": width, "out": taps * width}
    return {f"{stage}{block}.{name}": (size, width) for block in range(len(dilations)) for name, size in inputs.items()}


FORMAT_1 = Architecture(planes=MONO_PLANES)  # files of that format all have this one
SIZES = {name: Architecture(**fields) for name, fields in MODELS.items()}


class Encoded(NamedTuple):
    """The way down, which is half of the work and already tells whether music plays."""

    fine: Array
    coarse: Array
    whole: Array
    activity: Array


@dataclass(frozen=True)
class UNet:
    architecture: Architecture
    weights: Mapping[str, Array]
    xp: Namespace

    def __call__(self, planes: Array, paired: Lengths = UNPADDED) -> tuple[Array, Array]:
        """Logits of the mask (clips, frames, BANDS), and of the music activity (clips, frames / 2).

        `planes` is (clips, frames, BANDS, planes), with an even number of frames; `paired` counts them in twos.
        """
        encoded = self.encode(planes, paired)
        return self.decode(encoded, paired), encoded.activity

    def encode(self, planes: Array, paired: Lengths) -> Encoded:
        xp, shape = self.xp, self.architecture
        clips, frames = planes.shape[:2]
        pairs, single = frames // 2, paired.in_steps_of(0.5)

        planes = xp.reshape(single.zero_padding(planes, _TIME), (clips, frames, _FINE_POSITIONS, -1))
        fine = self._convolve("stem", planes, _TIME)
        fine = fine + self._convolve("fine.down.out", self._relu(fine), _FREQUENCY)

        patches = xp.reshape(self._relu(fine), (clips, pairs, 2, _COARSE_POSITIONS, -1))
        coarse = self._dense("to_coarse", xp.reshape(self._swap(patches), (clips, pairs, _COARSE_POSITIONS, -1)))
        coarse = self._blocks("down", coarse, shape.down_dilations, paired)

        whole = self._dense("to_whole", xp.reshape(self._normalise(coarse), (clips, pairs, 1, -1)))
        whole = self._normalise(self._blocks("whole", whole, shape.whole_dilations, paired))
        return Encoded(fine, coarse, whole, self._dense("presence", whole)[..., 0, 0])

    def decode(self, encoded: Encoded, paired: Lengths) -> Array:
        xp, shape, (fine, coarse, whole, _) = self.xp, self.architecture, encoded
        coarse = coarse + xp.reshape(self._dense("from_whole.out", whole), coarse.shape)
        coarse = self._blocks("up", coarse + self._attend(coarse, whole, paired), shape.up_dilations, paired)

        patches = xp.reshape(self._dense("from_coarse", self._normalise(coarse)), (*coarse.shape[:3], 2, -1))
        active = self._relu(fine + xp.reshape(self._swap(patches), fine.shape))
        last = self._in_context("fine.up", "fine.context", active, 1, paired.in_steps_of(0.5))
        logits = self._dense("mask", self._relu(last)) + self._dense("skip.mask", active)
        return xp.reshape(logits, (*fine.shape[:2], BANDS))

    def _blocks(self, stage: str, x: Array, dilations: tuple[int, ...], lengths: Lengths) -> Array:
        """Residual blocks: a dilated convolution over time plus the clip's mean, then one over frequency."""
        for block, dilation in enumerate(dilations):
            name = f"{stage}{block}"
            hidden = self._relu(
                self._in_context(f"{name}.in", f"{name}.context", self._normalise(x), dilation, lengths)
            )
            out = f"{name}.out"
            x = x + (self._convolve(out, hidden, _FREQUENCY) if x.shape[_FREQUENCY] > 1 else self._dense(out, hidden))
        return x

    def _attend(self, coarse: Array, whole: Array, lengths: Lengths) -> Array:
        """Attention over time: each frame reads the frames that sound alike, since music repeats."""
        xp = self.xp
        both = self._dense("similarity", whole)[:, :, 0, :]
        scores = both[..., :32] @ both[..., 32:].mT
        attention = lengths.zero_padding(xp.exp(8 * xp.tanh(scores / 48)))  # bounded, so no maximum need be subtracted
        attention = attention / xp.sum(attention, axis=-1, keepdims=True)
        values = self._relu(self._dense("recall.in", self._normalise(coarse)))
        recalled = attention @ xp.reshape(values, (*values.shape[:2], -1))
        return self._dense("recall.out", xp.reshape(recalled, values.shape))

    def _in_context(self, name: str, context: str, x: Array, dilation: int, lengths: Lengths) -> Array:
        """A convolution over time, plus what the layer `context` makes of the clip's mean."""
        return self._convolve(
            name, lengths.zero_padding(x, _TIME), _TIME, dilation, self._dense(context, lengths.mean(x, _TIME))
        )

    def _dense(self, name: str, x: Array) -> Array:
        out = self._product(x, self.weights[name])
        out += self.weights[f"{name}.bias"]
        return out

    def _convolve(self, name: str, x: Array, axis: int, dilation: int = 1, context: Array | None = None) -> Array:
        out, bias = self._three_taps(x, self.weights[name], axis, dilation), self.weights[f"{name}.bias"]
        out += bias if context is None else bias + context
        return out

    def _product(self, x: Array, matrix: Array) -> Array:
        return self.xp.reshape(self.xp.reshape(x, (-1, x.shape[-1])) @ matrix, (*x.shape[:-1], -1))

    def _three_taps(self, x: Array, kernel: Array, axis: int, dilation: int) -> Array:
        """Convolve along `axis` with a (3 * inputs, outputs) kernel, reading zeros past the ends."""
        inputs, lead = x.shape[-1], (slice(None),) * axis
        before, here, after = (self._product(x, kernel[i * inputs : (i + 1) * inputs, :]) for i in range(3))
        if dilation < x.shape[axis]:
            early, late = (*lead, slice(None, -dilation), ...), (*lead, slice(dilation, None), ...)
            here[late] += before[early]
            here[early] += after[late]
        return here

    def _swap(self, patches: Array) -> Array:
        """Exchange a pair's two frames with the positions."""
        return self.xp.permute_dims(patches, (0, 1, 3, 2, 4))

    def _normalise(self, x: Array) -> Array:
        return x * (squared_norm(x)[..., None] / x.shape[-1] + 1e-3) ** -0.5

    def _relu(self, x: Array) -> Array:
        return at_least(x, 0.0)
