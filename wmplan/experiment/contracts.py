"""Checks the shapes that a user's model or planner returns, by tracing it without computing anything.

A wrong shape would otherwise fail deep inside a scan, or broadcast and give wrong numbers.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.protocols import Outcome, Params, Planner, PlanSpace, Problem
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay, replay_spec


class _Text(str):
    """Prints without quotes inside a container."""

    def __repr__(self) -> str:
        return str(self)


def _describe(tree: Any) -> str:
    """For example, {'x': float32[3]}."""

    def leaf(x: Any) -> _Text:
        return _Text(f"{x.dtype}{list(x.shape)}" if hasattr(x, "shape") else type(x).__name__)

    return repr(jax.tree.map(leaf, tree))


@dataclass(frozen=True)
class _Contract:
    part: str  # such as "model 'my_model:Linear'"

    def error(self, method: str, expected: str, found: Any) -> InputError:
        return InputError(
            f"The {self.part} cannot be used: `{method}` must {expected}, not {_describe(found)}. "
            "See docs/extending.md."
        )

    @contextmanager
    def expects(self, method: str, expected: str, found: Any) -> Iterator[None]:
        """Turns a failed chex assertion into the error that the user sees."""
        try:
            yield
        except (AssertionError, ValueError):  # chex raises the second for trees of different structure
            raise self.error(method, expected, found) from None

    def array(self, method: str, expected: str, found: Any, shape: tuple[int | None, ...]) -> None:
        if not hasattr(found, "shape"):
            raise self.error(method, expected, found)
        with self.expects(method, expected, found):
            chex.assert_shape(found, shape)

    def same_belief(self, method: str, found: Any, source: str, given: Any) -> None:
        with self.expects(method, f"return a belief like that of `{source}`, {_describe(given)}", found):
            chex.assert_trees_all_equal_structs(given, found)
            for before, after in zip(jax.tree.leaves(given), jax.tree.leaves(found), strict=True):
                chex.assert_shape(after, before.shape)
                if not before.weak_type:  # in a scan, a Python number takes the dtype of its successor
                    chex.assert_equal(after.dtype, before.dtype)


def check_model(name: str, model: Any, config: Config, spec: Spec) -> None:
    contract, key = _Contract(f"model {name!r}"), jax.random.key(0)
    weights = jax.eval_shape(model.init, key)
    if not all(jnp.issubdtype(leaf.dtype, jnp.inexact) for leaf in jax.tree.leaves(weights)):
        raise contract.error("init", "return floating-point weights", weights)
    params = Params(weights, Moments.empty(spec.obs_size).scales())
    action = jax.ShapeDtypeStruct((spec.actions.size,), jnp.float32)
    obs = jax.ShapeDtypeStruct((spec.obs_size,), spec.obs_dtype)

    initial = jax.eval_shape(model.initial, params)
    belief = jax.eval_shape(model.observe, params, initial, action, obs, None)
    contract.same_belief("observe", belief, "initial", initial)
    for noise in None, key:
        imagined = jax.eval_shape(model.imagine, params, belief, action, noise)
        contract.same_belief("imagine", imagined, "observe", belief)
    decoded = jax.eval_shape(model.decode, params, belief)
    if "obs" not in optional.lacks(model):
        contract.array("decode", f"return an observation of the shape [{spec.obs_size}]", decoded, obs.shape)
    with suppress(NotImplementedError):  # a run on a dataset without an env never plans
        _check_outcome(contract, jax.eval_shape(model.predict, params, belief), config)
    _check_loss(contract, model, params, config, spec)


def _check_outcome(contract: _Contract, outcome: Any, config: Config) -> None:
    for field in Outcome._fields:
        if field == "clearance" and not config.objective.margin and getattr(outcome, field, None) is None:
            continue  # only a margin reads it
        if not hasattr(outcome, field):
            raise contract.error("predict", "return an Outcome", outcome)
        contract.array("predict", f"return a scalar as Outcome.{field}", getattr(outcome, field), ())


def _check_loss(contract: _Contract, model: Any, params: Params, config: Config, spec: Spec) -> None:
    windows, key = (config.train.batch, config.train.window), jax.random.key(0)
    columns = Replay(replay_spec(spec, model), 1).columns
    batch = Batch._make(jax.ShapeDtypeStruct(windows + x.shape[1:], x.dtype) for x in columns)
    if config.actor.enabled and hasattr(model, "loss_and_beliefs"):
        method = "loss_and_beliefs"
        result = jax.eval_shape(model.loss_and_beliefs, params, batch, key)
        terms = _pair(contract, method, "the loss terms and the beliefs", result)[0]
    else:
        method, terms = "loss", jax.eval_shape(model.loss, params, batch, key)
    only_terms = not (config.actor.enabled or config.objective.terminal_value)
    if not isinstance(terms, Mapping) or (only_terms and not terms):
        raise contract.error(method, "return a dict of named scalars", terms)
    # Non-scalar terms of one shape also work, unless a critic's scalar loss is stacked with them.
    shapes = {getattr(term, "shape", None) for term in terms.values()}
    if not (only_terms and len(shapes) == 1 and None not in shapes):
        for name, term in terms.items():
            contract.array(method, f"return a scalar as the term {name!r}", term, ())


def check_planner(name: str, planner: Planner, space: PlanSpace, has_actor: bool) -> None:
    contract, size = _Contract(f"planner {name!r}"), space.action_size

    # A plan may have any number of steps: `policy` gives one.
    def score(plans: Array, key: Array) -> tuple[Array, Array]:
        expected = f"give `problem.score` plans of the shape [n, {space.horizon}, {size}]"
        contract.array("plan", expected, plans, (None, None, size))
        values = jnp.asarray(plans, jnp.float32).sum((1, 2))
        return values, values

    def propose(steps: int, key: Array | None) -> Array:
        return jnp.zeros((steps, size))

    problem = Problem(score, propose if has_actor else None)
    initial = jax.eval_shape(planner.initial)
    result = jax.eval_shape(lambda state, key: planner.plan(state, problem, key), initial, jax.random.key(0))
    state, plan = _pair(contract, "plan", "the next state and a plan", result)
    expected = f"return a plan of the shape {list(space.shape)}"
    contract.array("plan", expected, plan, (None, size))
    if not plan.shape[0]:
        raise contract.error("plan", expected, plan)
    with contract.expects("plan", f"return a state like that of `initial`, {_describe(initial)}", state):
        chex.assert_trees_all_equal_structs(initial, state)
        # The controller resets a state with `jnp.where`, so the two states' shapes only need to broadcast.
        jax.tree.map(lambda before, after: jnp.broadcast_shapes(before.shape, after.shape), initial, state)


def _pair(contract: _Contract, method: str, what: str, result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise contract.error(method, f"return {what}", result)
    return result[0], result[1]
