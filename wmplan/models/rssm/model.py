"""A recurrent state-space model (Hafner et al., 2019): its options, recurrence and filter."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core import hardware
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, NonNegative
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models.rssm.dreamer import DreamerLayers
from wmplan.models.rssm.keypoints import KeypointLayers
from wmplan.models.rssm.latents import WIDEST, Belief, Filtered
from wmplan.models.rssm.residual import ResidualLayers
from wmplan.nn.layers import Network

_RESIDUAL_ONLY = (
    *("extra_stoch", "regions", "open_loop_weight", "contacts", "max_std"),
    *("angles", "markov", "exact", "tails", "keypoints"),
)
_DREAMER_ONLY = ("latents", "classes", "blocks", "free_nats", "continue_discount")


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
    layers: Literal["residual", "dreamerv3"] = "residual"
    depth: Count = 1  # hidden layers in the recurrent cell
    angles: bool = False  # the residual layers also read the sine and cosine of what may be an angle
    markov: bool = False  # the observation is the whole state, so an actor reads only its channels
    cnn_depth: Count = 16  # channels of the first convolution
    keypoints: Count = 8  # that the residual layers find in an image
    latents: Count = 32  # categorical variables of the dreamerv3 layers
    classes: Count = 4
    blocks: Count = 8
    free_nats: NonNegative = 1.0
    contacts: bool = False  # the residual layers' steps rebound from the regions of the collision head
    max_std: Annotated[float, Meta(ge=0.1, le=100)] = WIDEST  # of the residual prior, in typical steps
    exact: bool = False  # the observation has no noise, so the posterior's channels are copies of it
    tails: bool = False  # an actor also reads how far each channel lies in its tails
    continue_discount: Annotated[float, Meta(ge=0.5, le=1)] = 1.0  # in the continue head's target
    _network: Network[ResidualLayers | DreamerLayers] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.layers == "dreamerv3" and self.deter % self.blocks:
            raise InputError(f"models.rssm.deter must be a multiple of models.rssm.blocks, {self.blocks}.")
        if self.spec.image:  # one frame is not the whole state, and a pixel is not an angle
            self.angles = self.markov = self.exact = self.tails = False
        self._network = Network(lambda rngs: self._kind(self, rngs))

    def ignored_options(self) -> dict[str, str]:
        if self.spec.image:
            ignored = dict.fromkeys(["angles", "markov", "exact", "tails"], "state observations")
        else:
            ignored = dict.fromkeys(["cnn_depth", "keypoints"], "images (env.pixels=true)")
        if self.layers == "dreamerv3":
            return ignored | dict.fromkeys(_RESIDUAL_ONLY, "models.rssm.layers=residual")
        return ignored | dict.fromkeys(_DREAMER_ONLY, "models.rssm.layers=dreamerv3")

    @property
    def _kind(self) -> type[ResidualLayers] | type[DreamerLayers]:
        if self.layers == "dreamerv3":
            return DreamerLayers
        return KeypointLayers if self.spec.image else ResidualLayers

    @property
    def feature_size(self) -> int:
        return self._kind.feature_size(self)

    def compute_in(self, dtype: str) -> None:
        self._network.compute_in(dtype)

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def initial(self, params: Params) -> Belief:
        return Belief(jnp.zeros(self.deter), jnp.zeros(self._kind.stoch_size(self)))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        layers, scales = self._network.bind(params.weights), params.scales
        deter, _ = layers.advance(scales, belief, action)
        return Belief(deter, layers.correct(scales, deter, layers.encode(scales, obs)).draw(key))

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
        layers: Any = self._network.bind(params.weights)
        scales = params.scales
        deter, prior = layers.advance(scales, belief, action)
        return layers.surprise(scales, prior, layers.correct(scales, deter, layers.encode(scales, obs)))

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        return self.loss_and_beliefs(params, batch, key)[0]

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        starts_anew = jnp.asarray(batch.first).at[:, 0].set(True)  # the window has no memory to start from
        return self.loss_from(params, self.initial(params), batch._replace(first=starts_anew), key)

    @property
    def starts_from_beliefs(self) -> bool:
        """The residual layers' losses take a window's first row for a reset."""
        return self.layers == "dreamerv3"

    def loss_from(
        self, params: Params, start: Belief, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Belief]:
        """`start` is the belief [b size] at the row before each window."""
        layers, rows = self._network.bind(params.weights), batch.time_first()
        noise_key, loss_key = jax.random.split(key)
        filtered = self._filter(layers, params.scales, start, rows, noise_key)
        return layers.losses(params.scales, filtered, rows, loss_key), filtered.beliefs

    def _filter(self, layers: Any, scales: Scales, start: Belief, rows: Batch, key: Array) -> Filtered:
        length, width = rows.first.shape
        blank = Belief(jnp.zeros((width, self.deter)), jnp.zeros((width, layers.stoch_size(self))))

        def step(belief: Belief, row: tuple[Array, ...]) -> tuple[Belief, Filtered]:
            encoded, action, first, noise = row
            belief, action = select(first[:, None], (blank, 0.0), (belief, action))
            deter, prior = layers.advance(scales, belief, action)
            posterior = layers.correct(scales, deter, encoded)
            belief = Belief(deter, posterior.sample(noise))
            return belief, Filtered(belief, prior, posterior)

        noise = layers.distribution.noise(key, (length, width, layers.noise_size))
        inputs = layers.encode_window(scales, rows.obs), rows.action, rows.first, noise
        start = jax.tree.map(jnp.add, blank, start)  # broadcasts a single belief
        if hardware.on_accelerator():  # there, the loop's overhead outweighs a step's small matrix products
            return jax.lax.scan(step, start, inputs, unroll=8)[1]
        # DreamerV3's norms and gates cost a CPU less to compute again for the gradient than to store.
        recomputed = jax.checkpoint(step, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable)
        return jax.lax.scan(recomputed if self.layers == "dreamerv3" else step, start, inputs)[1]
