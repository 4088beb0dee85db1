"""The model `objects`: its options, its belief and its loss."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count
from wmplan.core.protocols import Outcome, Params
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.base import NetworkModel
from wmplan.models.baselines.objects.filter import Filter, Tracks
from wmplan.models.baselines.objects.segments import Palette, Segmenter, Segments
from wmplan.nn.layers import Network


@dataclass
class Objects(NetworkModel[Filter]):
    """Finds objects in images by their colours, and learns how they move, also while they are hidden."""

    spec: Spec
    objects: Annotated[int, Meta(ge=1, le=16)] = 6  # colours besides the backdrop's
    memory: Count = 32
    hidden: Annotated[int, Meta(ge=2, le=4096)] = 128
    components: Annotated[int, Meta(ge=1, le=16)] = 3  # of each object's mixture
    frozen_encoder: Segmenter = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.spec.image:
            raise InputError("The model 'objects' finds objects in images. Set env.pixels=true.")
        self.frozen_encoder = Segmenter(self.spec.image, self.objects)
        sizes = self.objects, self.spec.actions.size, self.memory, self.hidden, self.components
        self._network = Network(lambda rngs: Filter(*sizes, rngs))

    def init(self, key: Array) -> Any:
        return {"encoder": self.frozen_encoder.init(), "filter": self._network.init(key)}

    def initial(self, params: Params) -> Tracks:
        state, none = _palette(params).mean, jnp.zeros(self.objects)
        return Tracks(jnp.zeros(self.memory), state, 0 * state[:, :2], none, Segments(none, 0 * state))

    def observe(self, params: Params, belief: Tracks, action: Array, obs: Array, key: Array | None) -> Tracks:
        layers, palette = self._layers(params), _palette(params)
        return layers.correct(palette, *layers.advance(palette, belief, action), self._segments(params, obs))

    def imagine(self, params: Params, belief: Tracks, action: Array, key: Array | None) -> Tracks:
        layers, palette = self._layers(params), _palette(params)
        advanced = layers.advance(palette, belief, action)
        return layers.correct(palette, *advanced, layers.forecast(palette, *advanced).draw(key))

    def predict(self, params: Params, belief: Tracks) -> Outcome:
        layers = self._layers(params)
        return heads.outcome(params.scales, layers.heads(layers.describe(_palette(params), belief)))

    def decode(self, params: Params, belief: Tracks) -> Array:
        return self.frozen_encoder.draw(_palette(params), belief.seen)

    def surprise(self, params: Params, belief: Tracks, action: Array, obs: Array) -> Array:
        layers, palette = self._layers(params), _palette(params)
        forecast = layers.forecast(palette, *layers.advance(palette, belief, action))
        return jnp.log1p(forecast.surprise(self._segments(params, obs)))  # it spans six orders of magnitude

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        layers = self._layers(params)
        palette = _palette(params)
        rows = batch.time_first()
        first = jnp.asarray(rows.first).at[0].set(True)
        seen = Segments.of(rows.obs)
        blank = jax.vmap(lambda _: self.initial(params))(first[0])

        def step(tracks: Tracks, row: tuple[Array, Array, Segments]) -> tuple[Tracks, Any]:
            first, action, seen = row
            tracks, action = jax.vmap(select)(first, (blank, 0 * action), (tracks, action))
            advanced = layers.advance(palette, tracks, action)
            tracks = layers.correct(palette, *advanced, seen)
            return tracks, (advanced, tracks)

        advanced, tracks = jax.lax.scan(step, blank, (first, rows.action, seen))[1]
        nll = heads.masked_mean(layers.forecast(palette, *advanced).nll(seen), ~first)
        outputs = layers.heads(layers.describe(palette, tracks))
        return {"observation": nll} | recurrent.head_losses(params.scales, outputs, rows, first)

    def _layers(self, params: Params) -> Filter:
        return self._network.bind(params.weights["filter"])

    def _segments(self, params: Params, obs: Array) -> Segments:
        return Segments.of(self.frozen_encoder.encode(params.weights["encoder"], obs))


def _palette(params: Params) -> Palette:
    return Palette(**jax.lax.stop_gradient(params.weights["encoder"]))
