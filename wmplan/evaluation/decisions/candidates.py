"""The plans that a planner scores at a state of a recorded episode."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.agents.mpc import Mpc
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params, Planner, Problem
from wmplan.planners.policy import Policy
from wmplan.rollout.controller import AgentInput, Controller

_WARM_UP = 2  # earlier decisions to replay, since each search is warm-started from the one before
_PHASE = 0.25  # the share of a search that counts as its start, and as its end


class Candidates(NamedTuple):
    plans: Float[np.ndarray, "c h a"]
    is_late: Bool[np.ndarray, " c"]


@dataclass(frozen=True)
class _Watched:
    """Any planner, with each batch that it scores also sent to `note` on the host."""

    planner: Planner
    note: Callable[[Array, Array], None]

    @property
    def rollouts(self) -> int:
        return self.planner.rollouts

    def initial(self) -> Any:
        return self.planner.initial()

    def plan(self, state: Any, problem: Problem, key: Array) -> tuple[Any, Float[Array, "h a"]]:
        def score(plans: Array, key: Array) -> tuple[Array, Array]:
            values, costs = problem.score(plans, key)
            jax.debug.callback(self.note, plans, values, ordered=True)
            return values, costs

        return self.planner.plan(state, problem._replace(score=score), key)


@dataclass(frozen=True)
class _ActorDraws:
    """An actor alone scores nothing. Its candidates are rollouts like those that it learns from."""

    horizon: int
    rollouts: int

    def initial(self) -> None:
        return None

    def plan(self, state: None, problem: Problem, key: Array) -> tuple[None, Float[Array, "h a"]]:
        assert problem.propose is not None
        keys = jax.random.split(key, self.rollouts)
        plans = jax.vmap(problem.propose, (None, 0))(self.horizon, keys)
        problem.score(plans, key)
        return None, plans[0]


class Search:
    """Runs the agent's planner again, on the belief and the random keys that it had in the episode."""

    def __init__(self, agent: Mpc, horizon: int, count: int) -> None:
        self._count = count
        self._actions = agent.actions
        self._scored: list[np.ndarray] = []
        planner = _ActorDraws(horizon, 4 * count) if isinstance(agent.planner, Policy) else agent.planner
        self._controller = Controller(replace(agent, planner=_Watched(planner, self._note)))
        self._observe = jax.jit(agent.model.observe)

    def _note(self, plans: Array, values: Array) -> None:
        self._scored.append(np.asarray(plans)[np.isfinite(values)])  # a planner passes over the others

    def candidates(self, params: Params, episode: Episode, row: int) -> Candidates | None:
        """Half from the start of the search, and half from its end with the plan that the agent chose."""
        if not (batches := self._search(params, episode, row)):
            return None
        scored = np.concatenate(batches)
        rng = np.random.default_rng([episode.seed, row])
        phase = max(round(_PHASE * len(scored)), self._count // 2)
        late = rng.permutation(scored[-phase:])
        if episode.plans is not None and episode.plans[row].shape == scored.shape[1:]:
            late = np.concatenate([episode.plans[row, None], late])
        late = self._distinct(late)[: self._count // 2]
        both = np.concatenate([late, rng.permutation(scored[:phase])])
        plans = self._distinct(both)[: self._count]
        return Candidates(plans, np.arange(len(plans)) < len(late)) if len(plans) > 1 else None

    def _search(self, params: Params, episode: Episode, row: int) -> list[np.ndarray]:
        """The batches of the decision at `row`, in the order in which they were scored."""
        carry = self._controller.initial(params)
        for step in range(row + 1):
            obs = episode.rows.obs[step]
            carry = carry._replace(action=episode.actions[step])
            if step < row - _WARM_UP:
                belief = self._observe(params, carry.belief, carry.action, obs, None)
                carry = carry._replace(belief=belief)
                continue
            self._scored.clear()
            seen = AgentInput(obs, np.uint32(episode.seed), np.int32(step), episode.goal_obs)
            carry, _ = self._controller.one(params, carry, seen)
            jax.effects_barrier()
        return self._scored

    def _distinct(self, plans: Float[np.ndarray, "n h a"]) -> Float[np.ndarray, "m h a"]:
        """As they take effect, and in their order."""
        if self._actions.discrete:
            plans = np.eye(self._actions.size, dtype=np.float32)[plans.argmax(-1)]
        else:
            plans = plans.clip(-1, 1)
        return np.array(list({plan.tobytes(): plan for plan in plans}.values()), np.float32)
