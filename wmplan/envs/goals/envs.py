"""The two uses of an env in goal reaching: to be tested in, and to practise in without any reward."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Goal, Step
from wmplan.core.errors import InputError
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Spec
from wmplan.envs.config import EnvConfig
from wmplan.envs.environment import Environment
from wmplan.envs.goals.config import GoalConfig
from wmplan.envs.goals.criteria import criterion_for
from wmplan.envs.goals.pairs import LATEST_START, Pair, find_pair
from wmplan.envs.goals.world import World, state_channels
from wmplan.envs.registry import make_environment

_PRACTICE_STEPS = 100


class _InWorld:
    def __init__(self, make_world: Callable[[], World], spec: Spec) -> None:
        self.world = make_world()
        self.spec = spec
        self.size = self.world.envs.size
        self._left: dict[int, int] = {}  # env steps, by slot

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        steps = []
        for slot, step in zip(slots, self.world.step(slots, actions), strict=True):
            self._left[slot] -= 1
            timed = step._replace(truncated=step.truncated or self._left[slot] <= 0)
            steps.append(step if step.diverged else self._judged(slot, timed))
        return steps

    def _judged(self, slot: int, step: Step) -> Step:
        raise NotImplementedError

    def frame(self, slot: int) -> np.ndarray:
        return self.world.observation(slot)

    def state(self, slot: int) -> np.ndarray:
        return self.world.state(slot)

    def close(self) -> None:
        self.world.envs.close()


class PracticeEnvs(_InWorld):
    """They give neither a reward nor success."""

    def reset(self, slot: int, seed: int) -> Step:
        self.world.reset(slot, seed)
        self._left[slot] = _PRACTICE_STEPS
        return Step(self.world.observation(slot))

    def _judged(self, slot: int, step: Step) -> Step:
        is_lost = not self.world.criterion.in_view(self.world.state(slot))
        return step._replace(reward=0.0, success=np.nan, truncated=step.truncated or is_lost)


class GoalEnvs(_InWorld):
    """An episode ends at its goal. Its reward is the progress towards it, which no agent learns from."""

    def __init__(
        self, make_world: Callable[[], World], spec: Spec, config: GoalConfig, found: dict[int, Pair]
    ) -> None:
        """`found` holds the pairs by seed, for all copies."""
        super().__init__(make_world, spec)
        self._config = config
        self._found = found
        self._pairs: dict[int, Pair] = {}
        self._gaps: dict[int, float] = {}
        self._ends_at_goal: dict[int, bool] = {}
        self.redraw_noise = getattr(self.world.envs, "redraw_noise", None)

    def reset(self, slot: int, seed: int) -> Step:
        if seed not in self._found:
            self._found[seed] = find_pair(self.world, slot, seed, self._config.along)
        pair = self._pairs[slot] = self._found[seed]
        self.world.replay(slot, pair.seed, pair.lead_in, pair.goal_state)
        self._left[slot] = self._config.near_budget if pair.goal.kind == "near" else self._config.far_budget
        self._gaps[slot] = self._gap(slot)
        self._ends_at_goal[slot] = True
        return Step(self.world.observation(slot))

    def play_on(self, slot: int) -> None:
        """This episode goes on past its goal, as an imagined one does."""
        self._ends_at_goal[slot] = False

    def goal(self, slot: int) -> Goal:
        return self._pairs[slot].goal

    def goal_state(self, slot: int) -> np.ndarray:
        return self._pairs[slot].goal_state

    def state(self, slot: int) -> Float[np.ndarray, " channels"]:
        """From the true state to the goal's."""
        return self.world.criterion.offset(self.world.state(slot), self.goal_state(slot))

    def _gap(self, slot: int) -> float:
        return float(np.linalg.norm(self.state(slot)))

    def _judged(self, slot: int, step: Step) -> Step:
        criterion = self.world.criterion
        before, self._gaps[slot] = self._gaps[slot], self._gap(slot)
        reached = bool(self._gaps[slot] <= criterion.tolerance if criterion.is_users else step.success)
        terminated = step.terminated or (reached and self._ends_at_goal[slot])
        return step._replace(reward=before - self._gaps[slot], success=float(reached), terminated=terminated)


def underlying(envs: HostEnvs) -> HostEnvs:
    """The envs without the goals."""
    return envs.world.envs if isinstance(envs, _InWorld) else envs


def task_environment(env: EnvConfig, goals: GoalConfig, on_host: bool = False) -> Environment:
    """The env with its own task, or with goals to reach."""
    if not goals.enabled:
        if goals != GoalConfig():
            raise InputError("The keys under goals apply to goal reaching. Use: wmplan run goals --env ID")
        return make_environment(env, on_host=on_host)
    if env.max_steps or env.success_at:
        raise InputError(
            "An episode ends at its goal, or after goals.near_budget or goals.far_budget steps. Leave out "
            "env.max_steps and env.success_at."
        )
    budget = max(goals.near_budget, goals.far_budget)
    limit = LATEST_START + max(budget, goals.along, _PRACTICE_STEPS) + 1
    plain = make_environment(msgspec.structs.replace(env, max_steps=limit), on_host=True)
    with closing(plain.make_envs()) as envs:
        criterion = criterion_for(goals, env.id, state_channels(envs))

    def make_world() -> World:
        return World(plain.make_envs(), criterion)

    def with_envs(kind: Callable[..., HostEnvs], max_steps: int) -> Environment:
        spec = msgspec.structs.replace(plain.spec, max_steps=max_steps, success_at="any")
        return replace(
            plain, spec=spec, make_envs=partial(kind, make_world, spec), task_env=None, jax_env=None
        )

    tested = with_envs(partial(GoalEnvs, config=goals, found={}), budget)
    return replace(tested, practice=with_envs(PracticeEnvs, _PRACTICE_STEPS))
