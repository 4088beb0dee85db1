import jax.numpy as jnp

from wmplan.core.protocols import Outcome


class Linear:
    """The change of the observation is linear in the observation and the action. So is the reward."""

    def __init__(self, spec):
        self.obs_size, self.action_size = spec.obs_size, spec.actions.size

    def init(self, key):
        change = jnp.zeros((self.obs_size + self.action_size, self.obs_size))
        return {"change": change, "reward": jnp.zeros(self.obs_size)}

    def initial(self, params):
        return jnp.zeros(self.obs_size)  # the belief is simply the observation

    def observe(self, params, belief, action, obs, key):
        return obs

    def imagine(self, params, belief, action, key):
        return belief + jnp.concatenate([belief, action], -1) @ params.weights["change"]

    def predict(self, params, belief):
        return Outcome(reward=belief @ params.weights["reward"])

    def decode(self, params, belief):
        return belief

    def loss(self, params, batch, key):
        after = self.imagine(params, batch.obs[:, :-1], batch.action[:, 1:], None)
        real = ~batch.first[:, 1:]  # a reset is no transition
        reward_error = self.predict(params, batch.obs[:, 1:]).reward - batch.reward[:, 1:]
        return {
            "observation": (real * ((after - batch.obs[:, 1:]) ** 2).sum(-1)).mean(),
            "reward": (real * reward_error**2).mean(),
        }
