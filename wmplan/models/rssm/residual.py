"""The RSSM's default layers, with Gaussian latents.

Two choices make them accurate after a few thousand updates. The stochastic state has a channel for
each observation channel, with skip connections, so the model starts as "nothing changes" and
learns only the change. And it is trained on its own open-loop rollouts, as the planner uses it.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Scales
from wmplan.core.repeat import select
from wmplan.models import heads, recurrent
from wmplan.models.rssm.latents import Belief, Filtered, Gaussian
from wmplan.nn.layers import Hidden, Mlp, Rebound, Regions, zero_linear

if TYPE_CHECKING:
    from wmplan.models.rssm.model import Rssm

EXTRA_UNIT = 0.3
_TAILS = 0.7, 1.2, 1.7  # standard deviations
_CONTACT_WEIGHT = 5.0  # contacts are a few rows in a hundred, and would otherwise be treated as noise


class ResidualLayers(nnx.Module):
    distribution = Gaussian

    def __init__(self, config: "Rssm", rngs: nnx.Rngs) -> None:
        obs, deter, hidden = self.observed_size(config), config.deter, config.hidden
        stoch, angle_size = self.stoch_size(config), 2 * obs * config.angles
        self.obs_size, self.extra_size = obs, config.extra_stoch
        self.noise_size = stoch
        self.angles, self.markov, self.max_std = config.angles, config.markov, config.max_std
        self.exact, self.tails = config.exact, config.tails
        self.kl_weight, self.open_loop_weight = config.kl_weight, config.open_loop_weight
        self.embed = Hidden(deter + stoch + angle_size + config.spec.actions.size, hidden, rngs=rngs)
        self.gates = Hidden(hidden, 2 * deter, rngs=rngs)
        self.prior_shift = zero_linear(hidden + deter, stoch, rngs)
        self.prior_std = zero_linear(deter, stoch, rngs)
        self.posterior = Mlp(deter + obs, [hidden // 2 + 1], 2 * stoch, rngs)
        self.decoder = self._make_decoder(config, deter + stoch, rngs)
        self.heads = Mlp(deter + stoch, [config.head_hidden] * 2, heads.SIZE - 1, rngs)
        self.collision = Regions(stoch, config.regions, rngs)
        self.deeper = nnx.Dict(
            {f"layer{i}": Hidden(hidden, hidden, rngs=rngs) for i in range(config.depth - 1)}
        )
        self.rebound = Rebound(config.regions, stoch, rngs) if config.contacts else None

    def _make_decoder(self, config: "Rssm", inputs: int, rngs: nnx.Rngs) -> Any:
        return zero_linear(inputs, self.obs_size, rngs)

    @staticmethod
    def observed_size(config: "Rssm") -> int:
        return config.spec.obs_size

    @classmethod
    def stoch_size(cls, config: "Rssm") -> int:
        return cls.observed_size(config) + config.extra_stoch

    @classmethod
    def feature_size(cls, config: "Rssm") -> int:
        obs = cls.observed_size(config)
        added = obs * (2 * config.angles + len(_TAILS) * config.tails)
        return (obs if config.markov else config.deter + cls.stoch_size(config)) + added

    def features(self, scales: Scales, belief: Belief) -> Array:
        # With the whole belief, a critic can recognise imagined states and overestimate their returns.
        obs = belief.stoch[..., : self.obs_size]
        parts = [obs] if self.markov else belief
        # A small network is slow to resolve a thin slice at the end of a range, such as a near obstacle's.
        tails = [2 * (obs - obs.clip(-start, start)) for start in _TAILS if self.tails]
        return jnp.concatenate([*parts, *self._angle_features(scales, belief), *tails], -1)

    def unit(self, scales: Scales) -> Float[Array, " stoch"]:
        """A typical step's change in each stochastic channel. Outputs and errors are multiples of it."""
        change = jnp.maximum(heads.typical_change(scales), 0.02)
        return jnp.concatenate([change, jnp.full(self.extra_size, EXTRA_UNIT)])

    def encode(self, scales: Scales, obs: Array) -> Array:
        return heads.normalise(scales, obs)

    def encode_window(self, scales: Scales, obs: Float[Array, "t b o"]) -> Array:
        return self.encode(scales, obs)

    def advance(self, scales: Scales, belief: Belief, action: Array) -> tuple[Array, Gaussian]:
        """The next deterministic state, and the prior over the next stochastic one."""
        unit = self.unit(scales)
        x = jax.nn.silu(
            self.embed(jnp.concatenate([*belief, *self._angle_features(scales, belief), action], -1))
        )
        for name in sorted(self.deeper):
            x += jax.nn.silu(self.deeper[name](x))
        deter = recurrent.gated_update(belief.deter, self.gates(x))
        shift = self.prior_shift(jnp.concatenate([x, deter], -1))
        # The extra channels have no skip connection: nothing would stop them from drifting.
        centre = jnp.where(jnp.arange(unit.size) < self.obs_size, belief.stoch, 0)
        if self.rebound:
            (before, outward), (after, _) = (
                self.collision.each(recurrent.LATENT_GAIN * x) for x in (centre, centre + unit * shift)
            )
            shift += self.rebound(before - heads.RARE, after - heads.RARE, outward)
        return deter, Gaussian.around(centre, shift, self.prior_std(deter), unit, self.max_std)

    def correct(self, scales: Scales, deter: Array, encoded: Array) -> Gaussian:
        """The posterior."""
        shift, raw_std = jnp.split(self.posterior(jnp.concatenate([deter, encoded], -1)), 2, -1)
        centre = jnp.concatenate([encoded, jnp.zeros_like(shift[..., self.obs_size :])], -1)
        if self.exact:
            is_extra = jnp.arange(shift.shape[-1]) >= self.obs_size
            shift, raw_std = shift * is_extra, jnp.where(is_extra, raw_std, -jnp.inf)
        return Gaussian.around(centre, 2 * jnp.tanh(0.2 * shift), raw_std, self.unit(scales))

    def decode(self, scales: Scales, belief: Belief) -> Array:
        return heads.denormalise(scales, self._normalised(scales, belief))

    def predict(self, scales: Scales, belief: Belief) -> Outcome:
        return heads.outcome(scales, self.read(belief))

    def surprise(self, scales: Scales, prior: Gaussian, posterior: Gaussian) -> Array:
        """The error in the prior's standard deviations, so that an uncertain step counts little."""
        return jnp.sqrt((((posterior.mean - prior.mean) / prior.std)[..., : self.obs_size] ** 2).mean(-1))

    def read(self, belief: Belief) -> Array:
        # What a collision depends on beyond the observation reaches its head through the extra channels.
        return recurrent.head_outputs(self.heads, self.collision, *belief)

    def losses(self, scales: Scales, filtered: Filtered, rows: Batch, key: Array) -> dict[str, Array]:
        anchored = recurrent.anchored_rows(rows.first, key)
        imagined = self._open_loop(scales, filtered.beliefs, rows.action, anchored)

        # Weighting by the prior's spread keeps well-predicted channels from taking the whole gradient.
        of_prior, of_posterior = filtered.divergences()
        weights = jax.lax.stop_gradient(filtered.prior.std) / self.unit(scales)
        kl = ((0.9 * of_prior + 0.1 * of_posterior) * weights).mean(-1)
        if self.rebound:
            kl *= 1 + _CONTACT_WEIGHT * rows.cost

        observation, open_loop = self._errors(scales, filtered.beliefs, imagined, rows.obs)
        terms = {
            "kl": self.kl_weight * heads.masked_mean(kl, ~rows.first),
            "sparsity": recurrent.sparsity_loss(self.collision, rows),
            "observation": observation.mean(),
            "open_loop": self.open_loop_weight * heads.masked_mean(open_loop, ~anchored),
        }
        return terms | recurrent.head_losses(scales, self.read(imagined), rows, rows.first)

    def _angle_features(self, scales: Scales, belief: Belief) -> list[Array]:
        """Sines and cosines of likely angles. A network cannot guess that adding 2 pi keeps the pose."""
        if not self.angles:
            return []
        # A channel may be such an angle if it ranges over more than a radian, and in small steps.
        likely = jnp.clip(scales.obs_std - 1, 0, 1) * jnp.clip(2 - 3 * scales.change_std, 0, 1)
        raw = heads.denormalise(scales, belief.stoch[..., : self.obs_size])
        return [likely * jnp.sin(raw), likely * jnp.cos(raw)]

    def _normalised(self, scales: Scales, belief: Belief) -> Array:
        correction = 0.2 * self.unit(scales)[: self.obs_size] * self.decoder(jnp.concatenate(belief, -1))
        return belief.stoch[..., : self.obs_size] + correction

    def _distance(self, scales: Scales, predicted: Array, target: Array) -> Array:
        size = self.obs_size
        return heads.soft_abs((predicted - target)[..., :size] / self.unit(scales)[:size], 0.2)

    def _errors(self, scales: Scales, observed: Belief, imagined: Belief, obs: Array) -> tuple[Array, Array]:
        """The error of the decoded observation, from the posterior and from the open-loop rollout."""
        target = heads.normalise(scales, obs)
        first, second = (
            self._distance(scales, self._normalised(scales, b), target) for b in (observed, imagined)
        )
        return first.mean(-1), second.mean(-1)

    def _open_loop(self, scales: Scales, observed: Belief, action: Array, anchored: Array) -> Belief:
        def step(belief: Belief, row: tuple[Belief, Array, Array]) -> tuple[Belief, Belief]:
            observed, action, anchored = row
            deter, prior = self.advance(scales, belief, action)
            belief = select(anchored[:, None], observed, Belief(deter, prior.mean))
            return belief, belief

        return jax.lax.scan(step, jax.tree.map(lambda x: x[0], observed), (observed, action, anchored))[1]
