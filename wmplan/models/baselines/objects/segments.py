"""Segments frames by colour, describes each segment by its image moments, and draws frames from those.

The colours are fitted once to training frames. The commonest is the backdrop, and each other one an object.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped, UInt8

from wmplan.core.chunks import in_chunks
from wmplan.core.protocols import Weights

FEATURES = 5  # row and column in pixels; the logarithms of the mass, the height and the width
POSITION = slice(2)
_SAME_COLOUR = 0.05  # radians between two RGB vectors
_SHADING = 2.2  # a factor of brightness that counts as much
# Pixels are weighted by this power of their brightness. A shaded object's rim then counts little, and
# its centre does not jump when the rim crosses a pixel.
_POWER = 4
_FIT_FRAMES, _CHUNK = 4096, 64


class Segments(NamedTuple):
    present: Float[Array, "*n k"]  # 1 or 0
    features: Float[Array, "*n k 5"]  # 0 where absent

    @classmethod
    def of(cls, code: Float[Array, "*n 6*k"]) -> "Segments":
        rows = code.reshape(*code.shape[:-1], -1, 1 + FEATURES)
        return cls(rows[..., 0], rows[..., 1:])


class Palette(NamedTuple):
    colours: Float[Array, "1+k c"]  # the backdrop's first; copies of it fill the unused places
    backdrop: Float[Array, "h w c"]
    is_round: Float[Array, " k"]  # 1 for an object that is drawn as an ellipse, 0 for a rectangle
    mean: Float[Array, "k 5"]  # of each feature
    std: Float[Array, "k 5"]
    change: Float[Array, "k 5"]  # root mean square over one step


def _planes(pixels: Shaped[Array, "*n c"]) -> list[Float[Array, "*n"]]:
    """XLA is several times slower on a short last axis than on separate arrays."""
    return list(jnp.moveaxis(pixels, -1, 0).astype(jnp.float32) + 2)  # black needs a direction too


def _colour_space(planes: list[Float[Array, "*n"]]) -> list[Float[Array, "*n"]]:
    """A colour's direction, which shading leaves alone, and its brightness."""
    brightness = jnp.sqrt(sum(plane**2 for plane in planes))
    return [*(plane / brightness for plane in planes), jnp.log(brightness) * _SAME_COLOUR / np.log(_SHADING)]


def _distinct_colours(pixels: UInt8[np.ndarray, "n c"], count: int) -> Float[Array, "count c"]:
    """The commonest colour, then the commonest that is unlike it, and so on."""
    padded = np.pad(pixels, ((0, 0), (0, 4 - pixels.shape[1])))
    packed, counts = np.unique(padded.view(np.uint32), return_counts=True)
    colours = packed[np.argsort(-counts, kind="stable"), None].view(np.uint8)[:, : pixels.shape[1]]
    points, chosen = np.stack(_colour_space(_planes(jnp.asarray(colours))), -1), []
    left = np.ones(len(colours), bool)
    for _ in range(count):
        chosen.append(left.argmax())
        left &= np.linalg.norm(points - points[chosen[-1]], axis=-1) > _SAME_COLOUR
    return jnp.asarray(colours[chosen], jnp.float32)


def _average(values: Float[Array, "n *k size"], counted: Shaped[Array, "n *k"]) -> Float[Array, "*k size"]:
    return (values * counted[..., None]).sum(0) / jnp.maximum(counted.sum(0), 1)[..., None]


@dataclass(frozen=True)
class Segmenter:
    """A frozen encoder, as `wmplan.core.protocols.FrozenEncoder` describes it."""

    image: tuple[int, ...]
    objects: int

    @property
    def size(self) -> int:
        return self.objects * (1 + FEATURES)

    def init(self) -> Weights:
        ones = jnp.ones((self.objects, FEATURES))
        colours = jnp.zeros((1 + self.objects, self.image[2]))
        return Palette(colours, jnp.zeros(self.image), 0 * ones[:, 0], 0 * ones, ones, ones)._asdict()

    def fit(self, obs: UInt8[np.ndarray, "n o"], first: Bool[np.ndarray, " n"]) -> Weights:
        frames, first = obs[:_FIT_FRAMES].astype(np.uint8), first[:_FIT_FRAMES]
        colours = _distinct_colours(frames.reshape(-1, self.image[2]), 1 + self.objects)
        weights = self.init() | {"colours": colours}
        codes = in_chunks(jax.jit(lambda x: self.encode(weights, x)), frames, size=_CHUNK)
        some = slice(None, None, max(len(frames) // _CHUNK, 1))
        return jax.jit(self._palette)(colours, codes, first, frames[some], codes[some])._asdict()

    def _palette(
        self, colours: Array, codes: Array, first: Array, frames: Array, of_frames: Array
    ) -> Palette:
        """`codes` and `first` are successive rows. `frames` are a few images, with the codes `of_frames`."""
        (present, features), masks = Segments.of(codes), self._masks(colours, frames)
        boxes, ellipses = (
            abs(jax.vmap(self._shapes, (None, 0))(is_round, Segments.of(of_frames)) - masks[:, 1:])
            for is_round in (jnp.zeros(self.objects), jnp.ones(self.objects))
        )
        mean, behind = (
            _average(features, present),
            _average(frames.reshape(-1, *self.image) * 1.0, masks[:, 0]),
        )
        steps = present[1:] * present[:-1] * ~first[1:, None]
        return Palette(
            colours=colours,
            backdrop=jnp.where(masks[:, 0].any(0)[..., None], behind, colours[0]),
            is_round=((ellipses - boxes).sum((0, 2, 3)) < 0).astype(jnp.float32),
            mean=mean,
            std=jnp.sqrt(_average((features - mean) ** 2, present)),
            change=jnp.sqrt(_average(jnp.diff(features, axis=0) ** 2, steps)),
        )

    def encode(self, weights: Weights, obs: Float[Array, "*n o"]) -> Float[Array, "*n size"]:
        colours, frames = weights["colours"], obs.reshape(-1, obs.shape[-1])
        brightness = sum(_planes(frames.reshape(-1, 1, *self.image)))
        masks = self._masks(colours, frames)[:, 1:]
        weighted = masks * (brightness / jnp.stack(_planes(colours[1:])).sum(0)[:, None, None]) ** _POWER
        present = masks.any((2, 3))
        mass = jnp.where(present, weighted.sum((2, 3)), 1)
        centres, sides = [], []
        for profile in weighted.sum(3) / mass[..., None], weighted.sum(2) / mass[..., None]:
            places = jnp.arange(profile.shape[-1])
            centres.append((profile * places).sum(-1))
            variance = (profile * (places - centres[-1][..., None]) ** 2).sum(-1)
            sides.append(jnp.log(12 * variance + 1) / 2)  # the side of a rectangle with this variance
        rows = jnp.stack([present, *centres, jnp.log(mass), *sides], -1)
        return rows.reshape(*obs.shape[:-1], self.size)

    def draw(self, palette: Palette, segments: Segments) -> Float[Array, " o"]:
        """Rarer colours are drawn over commoner ones."""
        frame = palette.backdrop
        for shape, colour in zip(self._shapes(palette.is_round, segments), palette.colours[1:], strict=True):
            frame += shape[..., None] * (colour - frame)
        return frame.ravel()

    def _masks(self, colours: Float[Array, "1+k c"], frames: Array) -> Bool[Array, "n 1+k h w"]:
        pixels = _colour_space(_planes(frames.reshape(-1, *self.image)))
        nearest, least = jnp.zeros((), jnp.int32), jnp.full((), jnp.inf)
        for index, colour in enumerate(jnp.stack(_colour_space(_planes(colours)), -1)):
            distance = sum((own - other) ** 2 for own, other in zip(pixels, colour, strict=True))
            nearest, least = jnp.where(distance < least - 1e-6, index, nearest), jnp.minimum(distance, least)
        return nearest[:, None] == jnp.arange(len(colours))[:, None, None]

    def _shapes(self, is_round: Float[Array, " k"], segments: Segments) -> Float[Array, "k h w"]:
        """How much of each pixel each object covers."""
        row, column, _, height, width = segments.features.T[..., None, None]
        height, width = jnp.exp(height), jnp.exp(width)
        down, across = abs(jnp.arange(self.image[0])[:, None] - row), abs(jnp.arange(self.image[1]) - column)
        box = jnp.minimum(height / 2 - down, width / 2 - across)  # pixels inside the outline
        ellipse = (3**-0.5 - jnp.hypot(down / height, across / width)) * jnp.minimum(height, width)
        inside = jnp.where(is_round[:, None, None] > 0.5, ellipse, box)
        return segments.present[:, None, None] * (inside + 0.5).clip(0, 1)
