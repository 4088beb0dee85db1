"""A recurrent state-space model (Hafner et al., 2019) with Gaussian latents.

Two choices make it accurate after a few thousand updates. The stochastic state has a channel for
each observation channel, with skip connections, so the model starts as "nothing changes" and
learns only the change. And it is trained on its own open-loop rollouts, as the planner uses it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.options import Count, NonNegative
from wmplan.core.protocols import Outcome, Params
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads
from wmplan.nn.layers import Mlp, Network, Regions, zero_linear

_STD_RANGE = 0.02, 2.0  # in units of a typical step's change; unbounded, prior and posterior widen each other
_EXTRA_UNIT = 0.3


class Belief(NamedTuple):
    deter: Float[Array, "*n deter"]
    stoch: Float[Array, "*n stoch"]


class Gaussian(NamedTuple):
    mean: Array
    std: Array

    @classmethod
    def around(cls, centre: Array, shift: Array, raw_std: Array, unit: Array) -> "Gaussian":
        low, high = _STD_RANGE
        return cls(centre + unit * shift, unit * (low + (high - low) * jax.nn.sigmoid(raw_std - 3)))

    def draw(self, key: Array | None) -> Array:
        return self.mean if key is None else self.mean + self.std * jax.random.normal(key, self.mean.shape)

    def kl(self, other: "Gaussian") -> Array:
        """KL(self || other), by channel."""
        spread = (self.std**2 + (self.mean - other.mean) ** 2) / other.std**2
        return jnp.log(other.std / self.std) + (spread - 1) / 2


class Layers(nnx.Module):
    def __init__(self, config: "Rssm", rngs: nnx.Rngs) -> None:
        obs, deter, hidden = config.spec.obs_size, config.deter, config.hidden
        stoch = obs + config.extra_stoch
        self.obs_size = obs
        self.embed = nnx.Linear(deter + stoch + config.spec.actions.size, hidden, rngs=rngs)
        self.gates = nnx.Linear(hidden, 2 * deter, rngs=rngs)
        self.prior_shift = zero_linear(hidden + deter, stoch, rngs)
        self.prior_std = zero_linear(deter, stoch, rngs)
        self.posterior = Mlp(deter + obs, [hidden // 2 + 1], 2 * stoch, rngs)
        self.decoder = zero_linear(deter + stoch, obs, rngs)
        self.heads = Mlp(deter + stoch, [config.head_hidden] * 2, heads.SIZE - 1, rngs)
        self.collision = Regions(stoch, config.regions, rngs)

    def advance(self, belief: Belief, action: Array, unit: Array) -> tuple[Array, Gaussian]:
        """The next deterministic state, and the prior over the next stochastic one."""
        x = jax.nn.silu(self.embed(jnp.concatenate([*belief, action], -1)))
        candidate, gate = jnp.split(self.gates(x), 2, -1)
        deter = belief.deter + jax.nn.sigmoid(gate + 1) * (jnp.tanh(candidate) - belief.deter)
        shift = self.prior_shift(jnp.concatenate([x, deter], -1))
        # The extra channels have no skip connection: nothing would stop them from drifting.
        centre = jnp.where(jnp.arange(unit.size) < self.obs_size, belief.stoch, 0)
        return deter, Gaussian.around(centre, shift, self.prior_std(deter), unit)

    def correct(self, deter: Array, obs: Array, unit: Array) -> Gaussian:
        """The posterior, given a normalised observation."""
        shift, raw_std = jnp.split(self.posterior(jnp.concatenate([deter, obs], -1)), 2, -1)
        centre = jnp.concatenate([obs, jnp.zeros_like(shift[..., self.obs_size :])], -1)
        return Gaussian.around(centre, 2 * jnp.tanh(0.2 * shift), raw_std, unit)

    def decode(self, belief: Belief, unit: Array) -> Array:
        correction = 0.2 * unit[: self.obs_size] * self.decoder(jnp.concatenate(belief, -1))
        return belief.stoch[..., : self.obs_size] + correction

    def read(self, belief: Belief) -> Array:
        # The gain helps to learn edges, such as an obstacle's, that are fine beside the data's spread.
        stoch = 3 * belief.stoch
        outputs = self.heads(jnp.concatenate([belief.deter, stoch], -1))
        # What a collision depends on beyond the observation reaches it through the extra channels.
        return jnp.concatenate([outputs, self.collision(stoch)[..., None]], -1)


@dataclass
class Rssm:
    """A recurrent state-space model with a deterministic and a stochastic state."""

    spec: Spec
    deter: Count = 32
    extra_stoch: Count = 4  # stochastic channels beyond one for each observation channel
    hidden: Count = 64
    head_hidden: Count = 96
    regions: Count = 12  # of the collision head
    kl_weight: NonNegative = 0.1
    open_loop_weight: NonNegative = 0.3
    _network: Network[Layers] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._network = Network(lambda rngs: Layers(self, rngs))

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def initial(self, params: Params) -> Belief:
        return Belief(jnp.zeros(self.deter), jnp.zeros(self.spec.obs_size + self.extra_stoch))

    def _unit(self, params: Params) -> Float[Array, " stoch"]:
        """A typical step's change in each stochastic channel. Outputs and errors are multiples of it."""
        change = jnp.maximum(heads.typical_change(params.scales), 0.02)
        return jnp.concatenate([change, jnp.full(self.extra_stoch, _EXTRA_UNIT)])

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        layers, unit = self._network.bind(params.weights), self._unit(params)
        deter, _ = layers.advance(belief, action, unit)
        return Belief(deter, layers.correct(deter, heads.normalise(params.scales, obs), unit).draw(key))

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        deter, prior = self._network.bind(params.weights).advance(belief, action, self._unit(params))
        return Belief(deter, prior.draw(key))

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, self._network.bind(params.weights).read(belief))

    def decode(self, params: Params, belief: Belief) -> Array:
        obs = self._network.bind(params.weights).decode(belief, self._unit(params))
        return heads.denormalise(params.scales, obs)

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        layers, unit = self._network.bind(params.weights), self._unit(params)
        rows: Batch = jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), batch)  # time first from here on
        first = rows.first.at[0].set(True)  # a window starts without memory, as an episode does
        obs = heads.normalise(params.scales, rows.obs)
        noise_key, start_key = jax.random.split(key)
        seen, prior, posterior = self._filter(layers, unit, obs, rows.action, first, noise_key)

        # The dream follows the posterior up to a random row of the window, and again after a reset.
        length, width = first.shape
        leaves_at = jax.random.randint(start_key, (width,), 0, max(length // 3, 1))
        anchored = first | (jnp.arange(length)[:, None] <= leaves_at)
        dreamt = self._dream(layers, unit, seen, rows.action, anchored)

        # Weighting by the prior's spread keeps well-predicted channels from taking the whole gradient.
        stop = jax.lax.stop_gradient
        kl = 0.9 * stop(posterior).kl(prior) + 0.1 * posterior.kl(stop(prior))
        kl = (kl * stop(prior.std) / unit).mean(-1)

        def error(beliefs: Belief) -> Array:
            return heads.soft_abs((layers.decode(beliefs, unit) - obs) / unit[: layers.obs_size], 0.2).mean(
                -1
            )

        terms = {
            "kl": self.kl_weight * heads.masked_mean(kl, ~first),
            "sparsity": 0.02 * batch.cost.mean() * layers.collision.spread(),
            "observation": error(seen).mean(),
            "open_loop": self.open_loop_weight * heads.masked_mean(error(dreamt), ~anchored),
        }
        head_losses = heads.losses(params.scales, layers.read(dreamt), rows)
        return terms | {name: heads.masked_mean(loss, ~first) for name, loss in head_losses.items()}

    def _filter(
        self, layers: Layers, unit: Array, obs: Array, action: Array, first: Array, key: Array
    ) -> tuple[Belief, Gaussian, Gaussian]:
        blank = Belief(*(jnp.zeros((obs.shape[1], size)) for size in (self.deter, unit.size)))

        def step(belief: Belief, row: tuple[Array, ...]) -> tuple[Belief, tuple[Belief, Gaussian, Gaussian]]:
            obs, action, first, noise = row
            belief, action = select(first[:, None], (blank, 0.0), (belief, action))
            deter, prior = layers.advance(belief, action, unit)
            posterior = layers.correct(deter, obs, unit)
            belief = Belief(deter, posterior.mean + posterior.std * noise)
            return belief, (belief, prior, posterior)

        noise = jax.random.normal(key, (len(obs), *blank.stoch.shape))
        return jax.lax.scan(step, blank, (obs, action, first, noise))[1]

    def _dream(self, layers: Layers, unit: Array, seen: Belief, action: Array, anchored: Array) -> Belief:
        def step(belief: Belief, row: tuple[Belief, Array, Array]) -> tuple[Belief, Belief]:
            seen, action, anchored = row
            deter, prior = layers.advance(belief, action, unit)
            belief = select(anchored[:, None], seen, Belief(deter, prior.mean))
            return belief, belief

        return jax.lax.scan(step, jax.tree.map(lambda x: x[0], seen), (seen, action, anchored))[1]
