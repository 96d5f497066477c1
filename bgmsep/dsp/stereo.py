"""A two-channel Wiener filter, which uses where each sound sits as well as how loud it is.

The local Gaussian model of Duong, Vincent and Gribonval (2010): a cell's (left, right) pair is x ~ N(0, vₑRₑ + vₘRₘ),
with a variance v for each cell and a 2×2 spatial covariance R for each band, for event and music. The music is
vₘRₘ (vₑRₑ + vₘRₘ)⁻¹ x. Each R is learned from the cells that the mask gives it. Where Rₑ = Rₘ, this is the plain mask.
"""

from bgmsep.backend.arrays import TINY, Array, at_least, clip, fused, namespace, pad, power
from bgmsep.dsp import bands

_MASK_EXPONENT = 4  # a cell's weight in a covariance is its mask to this power
_DIFFUSE = 0.005  # added to each covariance's diagonal, so that it can be inverted
_MASK_WEIGHT = 0.3  # τ: how strongly the variances are held to the mask
_ROUNDS = 2


def music_spectrum(spectrum: Array, mask: Array) -> Array:
    """The music in (clips, 2, bins, frames), given the event's mask (clips, BANDS, frames)."""
    xp, bins = namespace(spectrum), spectrum.shape[-2]
    left, right = spectrum[:, 0, ...], spectrum[:, 1, ...]
    # A 2×2 Hermitian matrix is kept as (top left, bottom right, top right).
    observed = bands.pool(power(left)), bands.pool(power(right)), bands.pool(left * xp.conj(right))
    total = observed[0] + observed[1] + TINY
    share = clip(mask, 1e-4, 1 - 1e-4)
    event, music = (_covariance(observed, part**_MASK_EXPONENT / xp.sqrt(total)) for part in (share, 1 - share))
    event_parts, projector, metric = _diagonalise(event, music)
    first, second = _music_gains(share, *event_parts, *(_quadratic_form(*observed, *form) / total for form in metric))

    common, extra = bands.spread(second, bins), bands.spread(first - second, bins)
    channels = [
        _filtered(audio, common, extra, left, right, *(bands.spread(weight, bins) for weight in weights)).mT
        for audio, weights in zip((left, right), projector, strict=True)
    ]
    return xp.stack(channels, axis=1).mT


@fused
def _quadratic_form(left: Array, right: Array, cross: Array, a: Array, d: Array, b: Array) -> Array:
    """tr(AC), for the Hermitian A = (a, d, b) and the covariance C = (left, right, cross)."""
    xp = namespace(left)
    return at_least(a * left + d * right + 2 * xp.real(b * xp.conj(cross)), 0.0)


@fused
def _filtered(
    audio: Array, common: Array, extra: Array, left: Array, right: Array, from_left: Array, from_right: Array
) -> Array:
    """One channel of g₂x + (g₁ − g₂)Px, with g₂ `common`, g₁ − g₂ `extra`, and P's row (from_left, from_right)."""
    channel = left * from_left
    channel += right * from_right
    channel *= extra
    channel += audio * common
    return channel


def _covariance(observed: tuple[Array, Array, Array], weight: Array) -> tuple[Array, Array, Array]:
    """A weighted mean over time and over neighbouring bands, with a trace of 1."""
    xp = namespace(weight)
    sums = [pad(xp.sum(entry * weight, axis=-1, keepdims=True), 1, 1, axis=-2) for entry in observed]
    a, d, b = (s[:, 1:-1, :] + 0.7 * (s[:, 2:, :] + s[:, :-2, :]) for s in sums)
    scale = (1 - 2 * _DIFFUSE) / (a + d + 1e-35)
    return a * scale + _DIFFUSE, d * scale + _DIFFUSE, b * scale


def _diagonalise(
    event: tuple[Array, Array, Array], music: tuple[Array, Array, Array]
) -> tuple[list[Array], list[list[Array]], list[tuple[Array, Array, Array]]]:
    """Find in closed form the U for which URₑUᴴ = diag(e₁, e₂) and URₘUᴴ = diag(1 − e₁, 1 − e₂).

    Gives (e₁, e₂), the projector P = U⁻¹ diag(1, 0) U, and for each direction k the form that gives pₖ = |(Ux)ₖ|².
    """
    xp = namespace(event[0])
    a, d, b = (e + m for e, m in zip(event, music, strict=True))
    determinant = a * d - power(b)
    # Whiten by the Cholesky factor [[p, 0], [q, r]] of their sum.
    p, r = xp.sqrt(a), xp.sqrt(determinant / a)
    q = xp.conj(b) / p
    slope = -q / (p * r)  # the inverse factor is [[1/p, 0], [slope, 1/r]]
    top = event[0] / a
    corner = (event[0] * xp.conj(slope) + event[2] / r) / p
    bottom = event[0] * power(slope) + 2 * xp.real(slope * event[2]) / r + event[1] / (r * r)
    angle = 0.5 * xp.atan2(2 * xp.abs(corner), top - bottom)
    phase = (xp.conj(corner) + TINY**0.5) / xp.abs(xp.conj(corner) + TINY**0.5)
    cos, sin = xp.cos(angle) + 0j, xp.sin(angle) * phase
    spread = xp.sqrt(((top - bottom) / 2) ** 2 + power(corner))
    parts = [clip((top + bottom) / 2 + sign * spread, 1e-4, 1 - 1e-4) for sign in (1, -1)]
    rows = [(xp.conj(u) / p + xp.conj(v) * slope, xp.conj(v) / r) for u, v in ((cos, sin), (-xp.conj(sin), cos))]
    column = p * cos, q * cos + r * sin
    projector = [[entry * weight for weight in rows[0]] for entry in column]
    return parts, projector, [(power(x), power(y), xp.conj(x) * y) for x, y in rows]


@fused
def _music_gains(share: Array, first_part: Array, second_part: Array, *powers: Array) -> tuple[Array, ...]:
    """The Wiener gains gₖ = vₘmₖ / λₖ of the two directions, where mₖ = 1 − eₖ and λₖ = vₑeₖ + vₘmₖ.

    The variances start from the mask, v₀, and are first refitted to the powers pₖ by multiplicative updates:
    vₑ ← vₑ √((vₑ Σ eₖ c pₖ / λₖ² + τ v₀ / vₑ) / (vₑ Σ eₖ / λₖ + τ)), and likewise vₘ.
    """
    xp = namespace(share)
    initial, parts = (share, 1 - share), ((first_part, second_part), (1 - first_part, 1 - second_part))
    event, music = initial
    for _ in range(_ROUNDS):
        inverses = [1 / (event * e + music * m) for e, m in zip(*parts, strict=True)]
        ratios = [p * inverse + 1e-9 for p, inverse in zip(powers, inverses, strict=True)]
        level = 2 / (ratios[0] + ratios[1])  # c: removes the cell's level, so only p₁ / p₂ counts
        gradients = [ratio * level * inverse for ratio, inverse in zip(ratios, inverses, strict=True)]
        event, music = (
            v
            * xp.sqrt(
                (v * (part[0] * gradients[0] + part[1] * gradients[1]) + _MASK_WEIGHT * start / v)
                / (v * (part[0] * inverses[0] + part[1] * inverses[1]) + _MASK_WEIGHT)
            )
            for v, start, part in zip((event, music), initial, parts, strict=True)
        )
    return tuple(music * m / (event * e + music * m) for e, m in zip(*parts, strict=True))
