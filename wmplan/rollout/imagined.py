"""A model behind the interface of an env, so that any agent can be rolled out inside it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core import optional
from wmplan.core.episode import Step
from wmplan.core.host_calls import compiler
from wmplan.core.protocols import Dynamics, HostEnvs, Params


class SuccessClassifier(NamedTuple):
    """Decides whether an imagined observation is a success."""

    name: str
    is_success: Callable[[Array], Array]
    terminates: bool  # whether success ends an episode; if not, the model predicts the end


class ImaginedVectorEnv:
    """`HostEnvs` whose episodes start at a real observation and then follow the model's mean."""

    def __init__(
        self,
        real: HostEnvs,
        model: Dynamics,
        params: Params,
        limit: int,
        classifier: SuccessClassifier | None,
    ) -> None:
        """One of its steps is an agent step, and an episode is truncated after `limit` of them."""
        self.spec, self.size = real.spec, real.size
        self._real, self._model, self._classifier = real, model, classifier
        self._params = jax.device_put(params)
        self._start, self._step = (
            jax.jit(self._first_belief),
            compiler(model)(jax.vmap(self._advance, (None, 0, 0))),
        )
        belief = self._start(self._params, np.zeros(self.spec.obs_size, self.spec.obs_dtype))
        self._beliefs = jax.tree.map(lambda x: np.repeat(np.asarray(x)[None], self.size, 0), belief)
        self._limit, self._times = limit, np.zeros(self.size, int)
        self._obs: np.ndarray = np.zeros((self.size, self.spec.obs_size), self.spec.obs_dtype)

    def _first_belief(self, params: Params, obs: Array) -> Any:
        return self._model.observe(
            params, self._model.initial(params), jnp.zeros(self.spec.actions.size), obs, None
        )

    def _advance(self, params: Params, belief: Any, action: Array) -> tuple[Any, Step]:
        belief = self._model.imagine(params, belief, action, None)
        obs, outcome = self._model.decode(params, belief), self._model.predict(params, belief)
        if "reward" in optional.lacks(self._model):  # the caller must then report no imagined return
            outcome = outcome._replace(reward=jnp.zeros(()))
        # A rollout that diverges counts as a failed episode, as a simulation that diverges does.
        diverged = ~((jnp.abs(obs) < 1e15).all() & jnp.isfinite(outcome.reward))
        obs = obs.clip(0, 255).round() if self.spec.image else obs
        obs = jnp.where(diverged, 0, obs).astype(self.spec.obs_dtype)
        classifier = self._classifier
        success = classifier.is_success(obs) if classifier else jnp.nan
        return belief, Step(
            obs,
            jnp.where(diverged, 0, outcome.reward),
            jnp.float32(outcome.cost > 0.5),
            jnp.float32(success),
            contacts=jnp.zeros(len(self.spec.collision_kinds)),
            terminated=success if classifier and classifier.terminates else outcome.continues < 0.5,
            diverged=diverged,
        )

    def reset(self, slot: int, seed: int) -> Step:
        step = self._real.reset(0, seed)
        belief = jax.device_get(self._start(self._params, step.obs))
        jax.tree.map(lambda stored, new: stored.__setitem__(slot, new), self._beliefs, belief)
        self._times[slot] = 0
        return step

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        slots, padded = list(slots), np.zeros((self.size, self.spec.actions.size), np.float32)
        padded[slots] = actions
        beliefs, steps = jax.device_get(self._step(self._params, self._beliefs, padded))
        jax.tree.map(lambda stored, new: stored.__setitem__(slots, new[slots]), self._beliefs, beliefs)
        self._times[slots] += 1
        self._obs, steps = steps.obs, steps._replace(truncated=self._times >= self._limit)
        return [Step(*(np.array(column[slot]) for column in steps)) for slot in slots]

    def frame(self, slot: int) -> np.ndarray:
        return self._obs[slot].copy()

    def state(self, slot: int) -> None:
        return None

    def close(self) -> None:
        pass
