"""What a user's planner or trainable model answers to fixed inputs. An edit that matters shows there."""

from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from wmplan import registry
from wmplan.config.schema import Config
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Problem
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay, replay_spec
from wmplan.experiment import assembly

_DECISIONS = 3  # in a row, since a planner may carry a state

Response = Float[np.ndarray, " n"]


def responses(config: Config, spec: Spec, with_model: bool) -> dict[str, Response]:
    """By the `module:object` of each part. Built-in parts have none."""
    planners = {config.agent.planner, config.train.planner} - {"", *registry.BUILT_IN["planner"]}
    found = {name: _of_planner(config, spec, name) for name in sorted(planners)}
    if with_model and config.model.kind not in registry.BUILT_IN["model"]:
        found[config.model.kind] = _of_model(config, spec)
    return found


def _of_planner(config: Config, spec: Spec, name: str) -> Response:
    planner = assembly.make_planner(config, spec, name)

    def score(plans: Float[Array, "n h a"], key: Array) -> tuple[Array, Array]:
        target = 0.7 * jnp.cos(jnp.arange(plans[0].size)).reshape(plans.shape[1:])
        return -jnp.square(plans - target).mean((1, 2)), jax.nn.sigmoid(10 * plans.mean((1, 2)) - 3)

    def propose(steps: int, key: Array | None) -> Float[Array, "steps a"]:
        return jnp.full((steps, spec.actions.size), 0.1)

    problem = Problem(score, propose if assembly.needs_actor(name) else None)
    decide = jax.jit(lambda state, key: planner.plan(state, problem, key))
    state = planner.initial()
    plans = []
    for decision in range(_DECISIONS):
        state, plan = decide(state, jax.random.key(decision))
        plans.append(plan)
    return _flat(plans)


def _of_model(config: Config, spec: Spec) -> Response:
    model = assembly.make_model(config, spec)
    rng = np.random.default_rng(0)

    def drawn(like: np.ndarray, *leading: int) -> np.ndarray:
        largest = 255 if like.dtype == np.uint8 else 1
        return (largest * rng.random((*leading, *like.shape[1:]))).astype(like.dtype)

    columns = Replay(replay_spec(spec, model), 1).columns
    batch = Batch._make(drawn(column, config.train.batch, config.train.window) for column in columns)
    batch = batch._replace(first=np.zeros_like(batch.first))
    obs = drawn(np.zeros((1, spec.obs_size), spec.obs_dtype))

    def respond(key: Array, batch: Batch, obs: Array) -> list[Any]:
        flat, unravel = ravel_pytree(model.init(key))
        weights = unravel(flat + 0.01 * jnp.sin(jnp.arange(flat.size)))  # zeros would hide most edits
        params = Params(weights, Moments.empty(spec.obs_size).scales())
        belief = model.observe(params, model.initial(params), batch.action[0, 0], obs, None)
        belief = model.imagine(params, belief, batch.action[0, 1], None)
        outputs = [model.decode(params, belief), model.loss(params, batch, key)]
        with suppress(NotImplementedError):  # a run on a dataset without an env never plans
            outputs.append(model.predict(params, belief))
        return outputs

    return _flat(jax.jit(respond)(jax.random.key(0), batch, obs))


def _flat(tree: Any) -> Response:
    return np.concatenate([np.asarray(leaf, np.float64).ravel() for leaf in jax.tree.leaves(tree)])
