"""The recurrence and the filter of a state-space model (Hafner et al., 2019)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.core import hardware
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Params
from wmplan.core.repeat import select
from wmplan.models.base import NetworkModel


class Belief(NamedTuple):
    deter: Float[Array, "*n deter"]
    stoch: Float[Array, "*n stoch"]


class Filtered(NamedTuple):
    """The result of filtering windows row by row. Time is the first axis."""

    beliefs: Belief
    prior: Any  # Gaussian or Categorical
    posterior: Any

    def divergences(self) -> tuple[Array, Array]:
        """KL(posterior || prior) twice: as it trains the prior, and as it trains the posterior."""
        return stop_gradient(self.posterior).kl(self.prior), self.posterior.kl(stop_gradient(self.prior))


class StateSpaceModel(NetworkModel[Any]):
    """What `rssm` and `dreamerv3` share. Their layers give the prior, posterior, heads and losses."""

    deter: int
    stoch_size: int

    def initial(self, params: Params) -> Belief:
        return Belief(jnp.zeros(self.deter), jnp.zeros(self.stoch_size))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        layers = self._network.bind(params.weights)
        deter, _ = layers.advance(params.scales, belief, action)
        posterior = layers.correct(params.scales, deter, layers.encode(params.scales, obs))
        return Belief(deter, posterior.draw(key))

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        deter, prior = self._network.bind(params.weights).advance(params.scales, belief, action)
        return Belief(deter, prior.draw(key))

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return self._network.bind(params.weights).predict(params.scales, belief)

    def decode(self, params: Params, belief: Belief) -> Array:
        return self._network.bind(params.weights).decode(params.scales, belief)

    def features(self, params: Params, belief: Belief) -> Float[Array, "*n features"]:
        return self._network.bind(params.weights).features(params.scales, belief)

    def surprise(self, params: Params, belief: Belief, action: Array, obs: Array) -> Array:
        layers = self._network.bind(params.weights)
        deter, prior = layers.advance(params.scales, belief, action)
        posterior = layers.correct(params.scales, deter, layers.encode(params.scales, obs))
        return layers.surprise(prior, posterior)

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        starts_anew = jnp.asarray(batch.first).at[:, 0].set(True)  # the window has no memory to start from
        return self.loss_from(params, self.initial(params), batch._replace(first=starts_anew), key)

    def loss_from(
        self, params: Params, start: Belief, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Belief]:
        """`start` is the belief [b size] at the row before each window."""
        rows = batch.time_first()
        noise_key, loss_key = jax.random.split(key)
        filtered = self._filter(params, start, rows, noise_key)
        losses = self._network.bind(params.weights).losses(params.scales, filtered, rows, loss_key)
        return losses, filtered.beliefs

    def _filter(self, params: Params, start: Belief, rows: Batch, key: Array) -> Filtered:
        layers = self._network.bind(params.weights)
        length, width = rows.first.shape
        blank = Belief(jnp.zeros((width, self.deter)), jnp.zeros((width, self.stoch_size)))

        def step(belief: Belief, row: tuple[Array, ...]) -> tuple[Belief, Filtered]:
            encoded, action, first, noise = row
            belief, action = select(first[:, None], (blank, 0.0), (belief, action))
            deter, prior = layers.advance(params.scales, belief, action)
            posterior = layers.correct(params.scales, deter, encoded)
            belief = Belief(deter, posterior.sample(noise))
            return belief, Filtered(belief, prior, posterior)

        noise = layers.distribution.noise(key, (length, width, layers.noise_size))
        inputs = layers.encode_window(params.scales, rows.obs), rows.action, rows.first, noise
        start = jax.tree.map(jnp.add, blank, start)  # broadcasts a single belief
        if hardware.on_accelerator():  # there, the loop's overhead outweighs a step's small matrix products
            return jax.lax.scan(step, start, inputs, unroll=8)[1]
        return jax.lax.scan(self._for_cpu(step), start, inputs)[1]

    def _for_cpu(self, step: Callable[..., Any]) -> Callable[..., Any]:
        return step
