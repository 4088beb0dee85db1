"""An image's features: for each colour that appears before the backdrop, its place, size and pose.

Each pixel is read as a blend of the backdrop there and one colour, so edges give fractions of a pixel.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from wmplan.core.chunks import in_chunks
from wmplan.core.protocols import Weights

_FEATURES = 9
_FIT_FRAMES = 512
_FIT_PIXELS = 4096
_CANDIDATES = 256
_CHUNK = 64
_IN_SIGHT = 0.4  # of its usual mass
_OFTEN = 0.25
_FAINT = 16.0  # a smaller difference from the backdrop is noise
_OVERSHOOT = 1.5  # an outline may be this much bolder than its object's colour
_LEAST_GAIN = 0.015  # the share of the foreground that a further colour must explain


def _blend(change: list[Array], contrast: list[Array]) -> tuple[Array, Array]:
    """How much of a colour a pixel holds, and what that leaves unexplained. Lists run over RGB."""
    along = sum(c * k for c, k in zip(change, contrast, strict=True))
    share = jnp.clip(along / (sum(k * k for k in contrast) + 1), 0, _OVERSHOOT)
    return share, jnp.asarray(sum((c - share * k) ** 2 for c, k in zip(change, contrast, strict=True)))


@jax.jit
def _unexplained(pixels: Array, behind: Array, colours: Array) -> Float[Array, "colours pixels"]:
    contrast = colours.T[:, :, None] - behind.T[:, None]
    return jnp.sqrt(_blend(list((pixels - behind).T), list(contrast))[1])


def _fewest_colours(
    errors: Float[np.ndarray, "colours pixels"], contrast: Float[np.ndarray, " pixels"], most: int
) -> list[int]:
    """Adds the colour that explains most, and drops any that this makes needless, such as a blend of two."""
    least_gain = _LEAST_GAIN * contrast.sum()

    def left(colours: list[int]) -> np.ndarray:
        return np.vstack([contrast, errors[colours]]).min(0)

    chosen: list[int] = []
    for _ in range(2 * most):
        best = int(np.minimum(errors, left(chosen)).sum(1).argmin())
        if len(chosen) == most or (left(chosen) - left([*chosen, best])).sum() < least_gain:
            break
        chosen.append(best)
        for colour in chosen[:-1]:
            others = [other for other in chosen if other != colour]
            if (left(others) - left(chosen)).sum() < least_gain:
                chosen = others
    return chosen


@dataclass(frozen=True)
class Blobs:
    """`Features`, in pixels."""

    image: tuple[int, ...]
    colours: int
    noise = 0.3

    @property
    def shape(self) -> tuple[int, int]:
        return self.colours, _FEATURES

    def init(self) -> Weights:
        return {
            "backdrop": jnp.zeros(self.image),
            "palette": jnp.zeros((self.colours, self.image[2])),
            "in_use": jnp.zeros(self.colours),
            "least_mass": jnp.zeros(self.colours),  # in pixels; with less, an object is out of sight
        }

    def fit(self, obs: Shaped[np.ndarray, "n o"]) -> Weights:
        rng = np.random.default_rng(0)
        frames = obs[rng.permutation(len(obs))[:_FIT_FRAMES]].reshape(-1, *self.image).astype(np.float32)
        backdrop = np.median(frames, 0)
        weights = self.init() | {"backdrop": jnp.asarray(backdrop)}
        shown = np.argwhere(np.linalg.norm(frames - backdrop, axis=-1) > _FAINT)
        if not len(shown):
            return weights
        frame, row, column = rng.choice(shown, _FIT_PIXELS).T
        pixels = frames[frame, row, column]
        behind = backdrop[row, column]
        errors = np.asarray(_unexplained(pixels, behind, pixels[:_CANDIDATES]))
        chosen = _fewest_colours(errors, np.linalg.norm(pixels - behind, axis=-1), self.colours)
        weights["palette"] = weights["palette"].at[: len(chosen)].set(pixels[chosen])
        weights["in_use"] = weights["in_use"].at[: len(chosen)].set(1)
        masses = in_chunks(jax.jit(lambda x: self._masks(weights, x).sum((2, 3))), frames, size=_CHUNK)
        # It is 0 for a colour that is often absent, since its absence is then part of the state.
        return weights | {"least_mass": _IN_SIGHT * jnp.quantile(masses, _OFTEN, axis=0)}

    def __call__(self, weights: Weights, obs: Shaped[Array, "n o"]) -> Float[Array, "n colours features"]:
        masks = self._masks(weights, obs.reshape(-1, *self.image))
        mass = jnp.maximum(masks.sum((2, 3)), 1e-3)
        # Places are complex numbers, so that turning an object only changes the phases of its moments.
        down, across = (np.arange(size) - (size - 1) / 2 for size in self.image[:2])
        grid = (across + 1j * down[:, None]).astype(np.complex64)

        def mean(values: np.ndarray) -> Array:
            parts = (jnp.tensordot(masks, part, 2) for part in (values.real, values.imag))
            return jax.lax.complex(*parts) / mass

        centre, square, power = mean(grid), mean(grid**2), mean(grid * grid.conj()).real
        stretch = square - centre**2
        skew = mean(grid**2 * grid.conj()) - centre.conj() * square - 2 * centre * (power - abs(centre) ** 2)
        corners = mean(grid**3) - 3 * centre * stretch - centre**3
        radius = jnp.sqrt(jnp.maximum(power - abs(centre) ** 2, 0) + 1)
        moments = centre, stretch / radius, skew / radius**2, corners / radius**2
        features = jnp.stack([*(part for x in moments for part in (x.real, x.imag)), jnp.sqrt(mass)], -1)
        return jnp.where((mass < weights["least_mass"])[..., None], jnp.nan, features)

    def _masks(self, weights: Weights, frames: Shaped[Array, "n h w c"]) -> Float[Array, "n colours h w"]:
        backdrop = jnp.moveaxis(weights["backdrop"], -1, 0)
        change = list(jnp.moveaxis(frames, -1, 0)[:, :, None] - backdrop[:, None, None])
        contrast = list(weights["palette"].T[:, :, None, None] - backdrop[:, None])
        shares, errors = _blend(change, contrast)
        errors = jnp.where(weights["in_use"][:, None, None] > 0.5, errors, jnp.inf)
        is_best = (errors == errors.min(1, keepdims=True)) & jnp.isfinite(errors)
        return is_best * (sum(c * c for c in change) > _FAINT**2) * jnp.minimum(shares, 1)
