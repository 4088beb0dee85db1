"""A joint-embedding predictive model: it predicts its own encoder's next output, and no observation.

The encoder is kept from collapsing by holding its outputs' covariance near the identity, as in
VICReg (Bardes et al., 2022). `decode` is a probe, and no gradient passes from it into the model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.options import Count, NonNegative, Whole
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.base import NetworkModel
from wmplan.nn.layers import Hidden, Mlp, Network, zero_linear
from wmplan.nn.patches import KeypointDecoder, KeypointEncoder
from wmplan.nn.regions import Balls

_STEP = 0.3  # a typical change of a latent, whose standard deviation is 1


class Belief(NamedTuple):
    memory: Float[Array, "*n memory"]
    latent: Float[Array, "*n latent"]


def collapse(latents: Float[Array, "*n latent"]) -> Float[Array, ""]:
    """0 for uncorrelated channels of variance 1, and 1 for constant ones."""
    flat = latents.reshape(-1, latents.shape[-1])
    covariance = jnp.cov(flat, rowvar=False).reshape(flat.shape[1], -1)
    spread = jnp.sqrt(jnp.diag(covariance) + 1e-8)
    return ((1 - spread) ** 2).mean() + (covariance**2 * (1 - jnp.eye(len(spread)))).sum(-1).mean()


class _Layers(nnx.Module):
    def __init__(self, config: "Jepa", rngs: nnx.Rngs) -> None:
        spec = config.spec
        latent, memory, hidden = config.latent_size, config.memory, config.hidden
        self.image = spec.image
        self.eye = (
            KeypointEncoder(spec.image, config.cnn_depth, config.keypoints, rngs) if spec.image else None
        )
        self.linear = nnx.Linear(
            config.input_size, latent, kernel_init=nnx.initializers.orthogonal(), rngs=rngs
        )
        self.encoder = Mlp(config.input_size, [hidden], latent, rngs)
        self.embed = Hidden(memory + latent + spec.actions.size, hidden, rngs=rngs)
        self.gates = Hidden(hidden, 2 * memory, rngs=rngs)
        self.predictor = zero_linear(hidden + memory, 2 * latent, rngs)
        self.heads = Mlp(memory + latent, [config.head_hidden] * 2, heads.SIZE - 1, rngs)
        self.collision = Balls(latent, config.regions, rngs)
        probed = 2 * config.keypoints if spec.image else spec.obs_size
        self.linear_probe = zero_linear(latent, probed, rngs)
        self.probe = Mlp(latent, [hidden], probed, rngs)
        self.painter = (
            KeypointDecoder(latent, spec.image, config.cnn_depth, config.keypoints, rngs)
            if spec.image
            else None
        )
        self.rebound = recurrent.Rebound(config.regions, latent, rngs) if config.contacts else None

    def encode(self, scales: Scales, obs: Array) -> Array:
        x = self.eye((obs - scales.obs_mean) / 64) if self.eye else heads.normalise(scales, obs)
        return self.linear(x) + 0.1 * self.encoder(x)

    def advance(self, belief: Belief, action: Array) -> tuple[Belief, Array]:
        """The expected belief, and its latent's standard deviation."""
        x = jax.nn.silu(self.embed(jnp.concatenate([*belief, action], -1)))
        memory = recurrent.gated_update(belief.memory, self.gates(x))
        shift, raw = jnp.split(self.predictor(jnp.concatenate([x, memory], -1)), 2, -1)
        if self.rebound:
            shift += self.rebound(self.collision, belief.latent, belief.latent + _STEP * shift)
        std = _STEP * jnp.exp(heads.bounded_log_std(raw))
        return Belief(memory, belief.latent + _STEP * shift), std

    def read(self, belief: Belief) -> Array:
        return recurrent.head_outputs(self.heads, self.collision, *belief)

    def decode(self, scales: Scales, latent: Array) -> Array:
        probed = self.linear_probe(latent) + self.probe(latent)
        if self.painter:
            return scales.obs_mean + heads.contrast(scales) * self.painter(latent, probed)
        return heads.denormalise(scales, probed)


@dataclass
class Jepa(NetworkModel[_Layers]):
    """Predicts in latent space alone, with a guard against collapse and no decoder."""

    spec: Spec
    latent: Whole = 0  # 0 means as many as the encoder has inputs
    memory: Count = 32
    hidden: Count = 64
    head_hidden: Count = 96
    regions: Count = 12  # of the collision head
    guard_weight: NonNegative = 1.0
    cnn_depth: Count = 16
    keypoints: Count = 8
    contacts: bool = False  # predicted latents rebound from the regions of the collision head

    def __post_init__(self) -> None:
        self._refuse_unused(on_states=["cnn_depth", "keypoints"])
        self.input_size = KeypointEncoder.outputs(self.keypoints) if self.spec.image else self.spec.obs_size
        self.latent_size = self.latent or self.input_size
        self.feature_size = self.memory + self.latent_size
        self._network = Network(lambda rngs: _Layers(self, rngs))

    def initial(self, params: Params) -> Belief:
        return Belief(jnp.zeros(self.memory), jnp.zeros(self.latent_size))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        layers = self._network.bind(params.weights)
        return layers.advance(belief, action)[0]._replace(latent=layers.encode(params.scales, obs))

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        belief, std = self._network.bind(params.weights).advance(belief, action)
        if key is None:
            return belief
        return belief._replace(latent=belief.latent + std * jax.random.normal(key, std.shape))

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, self._network.bind(params.weights).read(belief))

    def decode(self, params: Params, belief: Belief) -> Array:
        return self._network.bind(params.weights).decode(params.scales, belief.latent)

    def features(self, params: Params, belief: Belief) -> Array:
        return jnp.concatenate(belief, -1)

    def surprise(self, params: Params, belief: Belief, action: Array, obs: Array) -> Array:
        layers = self._network.bind(params.weights)
        expected, std = layers.advance(belief, action)
        return jnp.sqrt((((layers.encode(params.scales, obs) - expected.latent) / std) ** 2).mean())

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        layers = self._network.bind(params.weights)
        scales = params.scales
        rows = batch.time_first()
        first = jnp.asarray(rows.first).at[0].set(True)
        latents = layers.encode(scales, rows.obs)
        anchored = recurrent.anchored_rows(first, key)
        width = first.shape[1]
        blank = Belief(jnp.zeros((width, self.memory)), jnp.zeros((width, self.latent_size)))

        def step(now: tuple[Belief, Belief], row: tuple[Array, ...]) -> tuple[Any, Any]:
            observed, imagined = now
            latent, action, first, anchored = row
            expected, std = layers.advance(*select(first[:, None], (blank, 0.0), (observed, action)))
            observed = expected._replace(latent=latent)
            imagined = select(anchored[:, None], observed, layers.advance(imagined, action)[0])
            return (observed, imagined), (observed, imagined, expected.latent, std)

        observed, imagined, expected, std = jax.lax.scan(
            step, (blank, blank), (latents, rows.action, first, anchored)
        )[1]
        target = stop_gradient(latents)
        nll = heads.gaussian_nll(jnp.log(std / _STEP), expected - target, std)
        if self.contacts:
            nll *= recurrent.contact_weight(rows.cost[..., None])
        drift = heads.soft_abs((imagined.latent - target) / _STEP, 0.2)
        terms = {
            "prediction": 0.1 * heads.masked_mean((stop_gradient(std) / _STEP * nll).mean(-1), ~first),
            "open_loop": 0.3 * heads.masked_mean(drift.mean(-1), ~anchored),
            "collapse": self.guard_weight * collapse(latents),
            "sparsity": recurrent.sparsity_loss(layers.collision, rows),
            "probe": self._probe_loss(layers, scales, target, rows.obs),
        }
        return terms | recurrent.head_losses(scales, layers.read(imagined), rows, first), observed

    def _probe_loss(self, layers: _Layers, scales: Scales, latents: Array, obs: Array) -> Array:
        if self.spec.image:  # decoding an image is slow, so only the first row of each window is used
            return (((layers.decode(scales, latents[0]) - obs[0]) / heads.contrast(scales)) ** 2).mean()
        return heads.soft_abs((layers.decode(scales, latents) - obs) / scales.obs_std).mean()
