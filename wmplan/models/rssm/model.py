"""A recurrent state-space model (Hafner et al., 2019) with Gaussian latents.

Two choices make it accurate after a few thousand updates. The stochastic state has a channel for
each observation channel, with skip connections, so the model starts as "nothing changes" and
learns only the change. And it is trained on its own open-loop rollouts, as the planner uses it.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.options import Count, NonNegative
from wmplan.core.protocols import Outcome, Scales
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.rssm.gaussian import WIDEST, Gaussian
from wmplan.models.state_space import Belief, Filtered, StateSpaceModel
from wmplan.nn.layers import Hidden, Mlp, Network, zero_linear
from wmplan.nn.patches import KeypointDecoder, KeypointEncoder
from wmplan.nn.regions import Balls

_EXTRA_UNIT = 0.3
_TAILS = 0.7, 1.2, 1.7  # standard deviations


@dataclass
class Rssm(StateSpaceModel):
    """A recurrent state-space model with a deterministic and a stochastic state."""

    spec: Spec
    deter: Count = 32
    extra_stoch: Count = 4  # stochastic channels beyond one for each observation channel
    hidden: Count = 64
    head_hidden: Count = 96
    regions: Count = 12  # of the collision head
    kl_weight: NonNegative = 0.1
    open_loop_weight: NonNegative = 0.3
    depth: Count = 1  # hidden layers in the recurrent cell
    contacts: bool = False  # imagined steps rebound from the regions of the collision head
    max_std: Annotated[float, Meta(ge=0.1, le=100)] = WIDEST  # of the prior, in typical steps
    angles: bool = False  # also read the sine and cosine of channels that may be angles
    markov: bool = False  # the observation is the whole state, so an actor reads only its channels
    exact: bool = False  # the observation has no noise, so the posterior copies it
    tails: bool = False  # an actor also reads how far each channel lies in its tails
    cnn_depth: Count = 16  # channels of the first convolution
    keypoints: Count = 8  # to find in an image

    def __post_init__(self) -> None:
        self._refuse_unused(["cnn_depth", "keypoints"], on_images=["angles", "markov", "exact", "tails"])
        # The first stochastic channels stand for the observation.
        self.observed_size = (
            KeypointEncoder.outputs(self.keypoints) if self.spec.image else self.spec.obs_size
        )
        self.stoch_size = self.observed_size + self.extra_stoch
        layers = _KeypointLayers if self.spec.image else _Layers
        self._network = Network(lambda rngs: layers(self, rngs))

    @property
    def feature_size(self) -> int:
        belief = self.observed_size if self.markov else self.deter + self.stoch_size
        return belief + self.observed_size * (2 * self.angles + len(_TAILS) * self.tails)


class _Layers(nnx.Module):
    distribution = Gaussian

    def __init__(self, config: Rssm, rngs: nnx.Rngs) -> None:
        obs, deter, stoch, hidden = config.observed_size, config.deter, config.stoch_size, config.hidden
        self.config = config
        self.obs_size = obs
        self.noise_size = stoch
        angle_size = 2 * obs * config.angles
        self.embed = Hidden(deter + stoch + angle_size + config.spec.actions.size, hidden, rngs=rngs)
        self.gates = Hidden(hidden, 2 * deter, rngs=rngs)
        self.prior_shift = zero_linear(hidden + deter, stoch, rngs)
        self.prior_std = zero_linear(deter, stoch, rngs)
        self.posterior = Mlp(deter + obs, [hidden // 2 + 1], 2 * stoch, rngs)
        self.decoder = self._make_decoder(config, deter + stoch, rngs)
        self.heads = Mlp(deter + stoch, [config.head_hidden] * 2, heads.SIZE - 1, rngs)
        self.collision = Balls(stoch, config.regions, rngs)
        self.deeper = nnx.Dict(
            {f"layer{i}": Hidden(hidden, hidden, rngs=rngs) for i in range(config.depth - 1)}
        )
        self.rebound = recurrent.Rebound(config.regions, stoch, rngs) if config.contacts else None

    def _make_decoder(self, config: Rssm, inputs: int, rngs: nnx.Rngs) -> Any:
        return zero_linear(inputs, self.obs_size, rngs)

    def features(self, scales: Scales, belief: Belief) -> Array:
        # With the whole belief, a critic can recognise imagined states and overestimate their returns.
        obs = belief.stoch[..., : self.obs_size]
        parts = [obs] if self.config.markov else belief
        # A small network is slow to resolve a thin slice at the end of a range, such as a near obstacle's.
        tails = [2 * (obs - obs.clip(-start, start)) for start in _TAILS if self.config.tails]
        return jnp.concatenate([*parts, *self._angle_features(scales, belief), *tails], -1)

    def unit(self, scales: Scales) -> Float[Array, " stoch"]:
        """A typical step's change in each stochastic channel. Outputs and errors are multiples of it."""
        change = jnp.maximum(heads.typical_change(scales), 0.02)
        return jnp.concatenate([change, jnp.full(self.config.extra_stoch, _EXTRA_UNIT)])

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
            shift += self.rebound(self.collision, centre, centre + unit * shift)
        return deter, Gaussian.around(centre, shift, self.prior_std(deter), unit, self.config.max_std)

    def correct(self, scales: Scales, deter: Array, encoded: Array) -> Gaussian:
        """The posterior."""
        shift, raw_std = jnp.split(self.posterior(jnp.concatenate([deter, encoded], -1)), 2, -1)
        centre = jnp.concatenate([encoded, jnp.zeros_like(shift[..., self.obs_size :])], -1)
        if self.config.exact:
            is_extra = jnp.arange(shift.shape[-1]) >= self.obs_size
            shift *= is_extra
            raw_std = jnp.where(is_extra, raw_std, -jnp.inf)
        return Gaussian.around(centre, 2 * jnp.tanh(0.2 * shift), raw_std, self.unit(scales))

    def decode(self, scales: Scales, belief: Belief) -> Array:
        return heads.denormalise(scales, self._normalised(scales, belief))

    def predict(self, scales: Scales, belief: Belief) -> Outcome:
        return heads.outcome(scales, self.read(belief))

    def surprise(self, prior: Gaussian, posterior: Gaussian) -> Array:
        """The error in the prior's standard deviations, so that an uncertain step counts little."""
        return jnp.sqrt((((posterior.mean - prior.mean) / prior.std)[..., : self.obs_size] ** 2).mean(-1))

    def read(self, belief: Belief) -> Array:
        # The collision head reads only the stochastic state. Its extra channels carry what is unobserved.
        return recurrent.head_outputs(self.heads, self.collision, *belief)

    def losses(self, scales: Scales, filtered: Filtered, rows: Batch, key: Array) -> dict[str, Array]:
        anchored = recurrent.anchored_rows(rows.first, key)
        imagined = self._open_loop(scales, filtered.beliefs, rows.action, anchored)

        # Weighting by the prior's spread keeps well-predicted channels from taking the whole gradient.
        of_prior, of_posterior = filtered.divergences()
        weights = jax.lax.stop_gradient(filtered.prior.std) / self.unit(scales)
        kl = ((0.9 * of_prior + 0.1 * of_posterior) * weights).mean(-1)
        if self.rebound:
            kl *= recurrent.contact_weight(rows.cost)

        observation, open_loop = self._errors(scales, filtered.beliefs, imagined, rows.obs)
        terms = {
            "kl": self.config.kl_weight * heads.masked_mean(kl, ~rows.first),
            "sparsity": recurrent.sparsity_loss(self.collision, rows),
            "observation": observation.mean(),
            "open_loop": self.config.open_loop_weight * heads.masked_mean(open_loop, ~anchored),
        }
        return terms | recurrent.head_losses(scales, self.read(imagined), rows, rows.first)

    def _angle_features(self, scales: Scales, belief: Belief) -> list[Array]:
        """Sines and cosines of likely angles. A network cannot guess that adding 2 pi keeps the pose."""
        if not self.config.angles:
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
        of_posterior = self._distance(scales, self._normalised(scales, observed), target)
        of_rollout = self._distance(scales, self._normalised(scales, imagined), target)
        return of_posterior.mean(-1), of_rollout.mean(-1)

    def _open_loop(self, scales: Scales, observed: Belief, action: Array, anchored: Array) -> Belief:
        def step(belief: Belief, row: tuple[Belief, Array, Array]) -> tuple[Belief, Belief]:
            observed, action, anchored = row
            deter, prior = self.advance(scales, belief, action)
            belief = select(anchored[:, None], observed, Belief(deter, prior.mean))
            return belief, belief

        return jax.lax.scan(step, jax.tree.map(lambda x: x[0], observed), (observed, action, anchored))[1]


class _KeypointLayers(_Layers):
    """For images: an encoder's outputs take the place of the observation channels."""

    def __init__(self, config: Rssm, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.encoder = KeypointEncoder(config.spec.image, config.cnn_depth, config.keypoints, rngs)

    def _make_decoder(self, config: Rssm, inputs: int, rngs: nnx.Rngs) -> Any:
        return KeypointDecoder(inputs, config.spec.image, config.cnn_depth, config.keypoints, rngs)

    def unit(self, scales: Scales) -> Float[Array, " stoch"]:
        return jnp.full(self.config.stoch_size, _EXTRA_UNIT)

    def encode(self, scales: Scales, obs: Array) -> Array:
        return self.encoder((obs - scales.obs_mean) / 64)

    def encode_window(self, scales: Scales, obs: Float[Array, "t b o"]) -> Array:
        # The later rows are mostly targets, and the encoder's gradient is the slowest part of an update.
        early, late = jnp.split(obs, [recurrent.lead_in(len(obs))])
        return jnp.concatenate([self.encode(scales, early), jax.lax.stop_gradient(self.encode(scales, late))])

    def decode(self, scales: Scales, belief: Belief) -> Array:
        return scales.obs_mean + heads.contrast(scales) * self._decoded(belief)

    def _decoded(self, belief: Belief) -> Array:
        points = belief.stoch[..., : self.obs_size // 2]
        return self.decoder(jnp.concatenate(belief, -1), points)

    def _errors(self, scales: Scales, observed: Belief, imagined: Belief, obs: Array) -> tuple[Array, Array]:
        """The pixel error on one row of each window, and the rollout's error in the encoder's outputs."""
        windows = jnp.arange(obs.shape[1])
        rows = jnp.where(windows % 3, 0, windows // 3 % len(obs))  # row 0 is never imagined
        chosen, target = jax.tree.map(lambda x: x[rows, windows], (imagined, obs))
        error = self._decoded(chosen) - (target - scales.obs_mean) / heads.contrast(scales)
        drift = self._distance(scales, imagined.stoch, jax.lax.stop_gradient(observed.stoch))
        return error**2, drift.mean(-1)
