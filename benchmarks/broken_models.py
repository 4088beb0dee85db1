"""Ways in which a trained model can be wrong, for predicts_utility.py."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core.protocols import Outcome, Params


@dataclass(frozen=True)
class Broken:
    model: Any
    action_gain: float = 1.0
    reward_gain: float = 1.0
    reward_noise: float = 0.0  # in typical rewards
    decoder_bias: float = 0.0  # in standard deviations; a planner never decodes

    def initial(self, params: Params) -> Any:
        return self.model.initial(params)

    def observe(self, params: Params, belief: Any, action: Array, obs: Array, key: Array | None) -> Any:
        return self.model.observe(params, belief, action, obs, key)

    def imagine(self, params: Params, belief: Any, action: Array, key: Array | None) -> Any:
        return self.model.imagine(params, belief, self.action_gain * action, key)

    def predict(self, params: Params, belief: Any) -> Outcome:
        outcome = self.model.predict(params, belief)
        reward = self.reward_gain * outcome.reward
        if self.reward_noise:  # a rough function of the state, which a planner can exploit
            state = self.model.decode(params, belief) / params.scales.obs_std
            reward += self.reward_noise * params.scales.reward * jnp.sin(20 * state.sum())
        return outcome._replace(reward=reward)

    def decode(self, params: Params, belief: Any) -> Array:
        return self.model.decode(params, belief) + self.decoder_bias * params.scales.obs_std


def with_noise(params: Params, share: float) -> Params:
    """Each tensor gets noise of that share of its standard deviation."""
    rng = np.random.default_rng(0)
    noisy = jax.tree.map(lambda x: x + np.float32(share * x.std() * rng.normal(size=x.shape)), params.weights)
    return params._replace(weights=noisy)


def broken(model: Any, params: Params) -> Iterator[tuple[str, Any, Params]]:
    for share in 0.1, 0.3:
        yield f"{share:.0%} noise on the weights", model, with_noise(params, share)
    yield "actions are half as strong", Broken(model, action_gain=0.5), params
    yield "actions are reversed", Broken(model, action_gain=-1), params
    yield "the reward has the wrong sign", Broken(model, reward_gain=-1), params
    yield "the reward is rough", Broken(model, reward_noise=1), params
    yield "the decoder is biased", Broken(model, decoder_bias=3), params
    if params.scales.has_cost:
        blind = params.scales._replace(has_cost=np.float32(0))
        yield "it sees no collisions", model, params._replace(scales=blind)
