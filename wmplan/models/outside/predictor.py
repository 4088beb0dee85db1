"""Calls `predict` in batches of a bounded size, in the env's units, and checks every result."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from wmplan.core.episode import LARGEST, Episode, in_range
from wmplan.core.protocols import Outcome
from wmplan.core.spec import Spec
from wmplan.models.outside.interface import SIGNALS, Interface
from wmplan.models.outside.user_code import UserCode

MAX_PLANS, MAX_BYTES = 4096, 2**26  # in one call, unless model.max_batch says otherwise
KEYS = ["obs", "latent", *SIGNALS, "distance", "value"]
_ABSENT = Outcome(reward=np.nan)
_CHANCE = -1e-4, 1 + 1e-4  # with room for rounding
_RANGES = {"cost": _CHANCE, "continues": _CHANCE, "clearance": (-LARGEST, np.inf)}

Results = dict[
    str, np.ndarray
]  # under the keys of `predict`, with "obs" flat, or the flat latents in its place


class Past(NamedTuple):
    """The last rows of an episode so far, with actions in [-1, 1]."""

    obs: Shaped[np.ndarray, "t o"]
    actions: Float[np.ndarray, "t a"]
    rows: int  # in the whole episode so far
    goal: Shaped[np.ndarray, " o"] | None = None

    @classmethod
    def of(cls, episode: Episode, row: int) -> "Past":
        return cls(episode.rows.obs[: row + 1], episode.actions[: row + 1], row + 1, episode.goal_obs)


class Request(NamedTuple):
    with_obs: bool = True
    own_reward: bool = False  # leaves objective.reward out
    may_diverge: bool = False  # otherwise NaN and infinity are errors


class Prediction(NamedTuple):
    obs: Float[np.ndarray, "b n h o"]  # or latents; o is 0 if it was not asked for
    outcome: Outcome  # each [b n h]; the reward is NaN without one, and throughout a rollout that diverged


class Predictor:
    def __init__(self, code: UserCode, spec: Spec, interface: Interface, max_batch: int = 0) -> None:
        self.code = code
        self.spec = spec
        self.interface = interface
        self._max_batch = max_batch
        self.keys: frozenset[str] | None = None  # those of the first result; every later one needs the same
        self.rollouts = self.diverged = 0

    @property
    def signals(self) -> tuple[str, ...]:
        """Those that the model has returned."""
        return tuple(name for name in SIGNALS if name in (self.keys or ()))

    def discover(self, pasts: Sequence[Past], plans: Float[np.ndarray, "b n h a"]) -> set[str]:
        """The keys that `predict` returns, unchecked. The histories have one length."""
        length = self._length(pasts[0])
        episodes, candidates = self._batch_shape(length, *plans.shape[1:3])
        return set(self._ask(pasts[:episodes], length, plans[:episodes, :candidates], [])[0])

    def predict(
        self, pasts: Sequence[Past], plans: Float[np.ndarray, "b n h a"], **request: bool
    ) -> Prediction:
        """`request` holds fields of `Request`."""
        results = self.results(pasts, plans, Request(**request))
        shape = plans.shape[:3]
        signals = zip(Outcome._fields, _ABSENT, strict=True)
        outcome = Outcome._make(
            results.get(name, np.full(shape, absent, np.float32)) for name, absent in signals
        )
        return Prediction(results.get("obs", np.empty((*shape, 0), np.float32)), outcome)

    def sample(
        self, starts: Sequence[tuple[Episode, int]], plans: np.ndarray, draws: int, with_obs: bool
    ) -> Prediction:
        """`plans` [b h a] has one for each start. Beside observations, the reward is the model's own."""
        copies = plans[:, None].repeat(draws if self.interface.stochastic else 1, 1)
        return self.predict(
            [Past.of(*start) for start in starts], copies, with_obs=with_obs, own_reward=with_obs
        )

    def results(
        self, pasts: Sequence[Past], plans: Float[np.ndarray, "b n h a"], request: Request
    ) -> Results:
        """Histories of one length share calls, as far as the size limit allows."""
        whole: Results = {}
        for length, indices in self.by_length(pasts).items():
            episodes, candidates = self._batch_shape(length, *plans.shape[1:3])
            if min(episodes, len(indices)) == len(pasts) and candidates == plans.shape[1]:
                return self._call(pasts, length, plans, request)
            corners = product(range(0, len(indices), episodes), range(0, plans.shape[1], candidates))
            for first, start in corners:
                some = indices[first : first + episodes]
                part = some, slice(start, start + candidates)
                for key, value in self._call([pasts[i] for i in some], length, plans[part], request).items():
                    if key not in whole:
                        whole[key] = np.empty(plans.shape[:2] + value.shape[2:], np.float32)
                    whole[key][part] = value
        return whole

    def _length(self, past: Past) -> int:
        return self.interface.context or min(past.rows, len(past.obs))

    def by_length(self, pasts: Sequence[Past]) -> dict[int, list[int]]:
        """The indices of the histories that the model sees at each length."""
        found = defaultdict[int, list[int]](list)
        for index, past in enumerate(pasts):
            found[self._length(past)].append(index)
        return found

    def real_rewards(
        self,
        obs: Shaped[np.ndarray, "n o"],
        actions: Float[np.ndarray, "n a"],
        next_obs: Shaped[np.ndarray, "n o"],
    ) -> Float[np.ndarray, " n"]:
        """objective.reward for real steps."""
        before, after = (self.interface.obs_to_model(x).astype(np.float32) for x in (obs, next_obs))
        rewards = self._reward(before, self.interface.actions_to_model(self.spec.actions, actions), after)
        if not in_range(rewards).all():
            raise self.code.breach("reward", "gave NaN or infinity for a real step")
        return rewards

    def _batch_shape(self, length: int, candidates: int, horizon: int) -> tuple[int, int]:
        """The most episodes and the most candidates for one call."""
        row_bytes = 4 * self.spec.obs_size
        plan_bytes = 4 * horizon * max(self.interface.forecast_size, 1)
        limit = self._max_batch or max(min(MAX_PLANS, MAX_BYTES // plan_bytes), 1)
        return max(min(limit // candidates, MAX_BYTES // (length * row_bytes)), 1), min(limit, candidates)

    def history(self, pasts: Sequence[Past], length: int) -> tuple[np.ndarray, np.ndarray]:
        """An episode that is shorter than the context is preceded by copies of its first row."""
        obs = np.empty((len(pasts), length, self.spec.obs_size), pasts[0].obs.dtype)
        actions = np.zeros((len(pasts), length, self.spec.actions.size), np.float32)
        for i, past in enumerate(pasts):
            rows = min(past.rows, len(past.obs), length)
            obs[i, -rows:], actions[i, -rows:] = past.obs[-rows:], past.actions[-rows:]
            obs[i, :-rows] = past.obs[-rows]
        actions = self.interface.actions_to_model(self.spec.actions, actions)
        for i, past in enumerate(pasts):
            if past.rows <= length:
                actions[i, : length - past.rows + 1] = 0  # no action led to a reset
        return self.interface.obs_to_model(obs), actions

    def goals(self, pasts: Sequence[Past]) -> np.ndarray | None:
        """A forecast outside any episode has no goal, and takes its first row as one."""
        if not self.interface.goals:
            return None
        return self.interface.obs_to_model(np.stack([p.obs[0] if p.goal is None else p.goal for p in pasts]))

    def _ask(
        self, pasts: Sequence[Past], length: int, plans: np.ndarray, keys: list[str]
    ) -> tuple[dict[str, np.ndarray | None], str]:
        """Also words on the arguments, for a message."""
        obs, actions = self.history(pasts, length)
        in_units = self.interface.actions_to_model(self.spec.actions, plans)
        given = f"given obs {list(obs.shape)}, actions {list(actions.shape)} and plans {list(in_units.shape)}"
        if self.spec.actions.discrete and not self.interface.one_hot:
            given += " (each action is the env's integer)"
        arguments = obs, actions, in_units, keys, self.goals(pasts)
        return self.code.call("predict", *arguments, doing=f"in `predict`, {given}"), given

    def _call(self, pasts: Sequence[Past], length: int, plans: np.ndarray, request: Request) -> Results:
        interface = self.interface
        rewarded = self.code.reward and not request.own_reward
        wants_forecast = bool(request.with_obs or rewarded)  # it is most of the bytes
        keys = [interface.forecasts] * wants_forecast + interface.results
        returned, given = self._ask(pasts, length, plans, keys)
        results = self._checked(returned, plans.shape[:3], given)
        diverged = self._diverged(results, request.may_diverge, given)
        if "distance" in results:  # what it was before the first step is the same for all plans
            results["reward"] = -np.diff(results.pop("distance").astype(np.float32), axis=-1, prepend=0)
        elif "value" in results:
            results.setdefault("reward", np.zeros(plans.shape[:3], np.float32))
        if rewarded:
            results["reward"] = self._planned_rewards(pasts, plans, results["obs"])
            diverged += self._diverged({"reward": results["reward"]}, request.may_diverge, given, "reward")
        self.rollouts += plans.shape[0] * plans.shape[1]
        if diverged:
            rollouts = np.logical_or.reduce(diverged)
            self.diverged += int(rollouts.sum())
            if "reward" in results:
                results["reward"] = np.where(rollouts[..., None], np.nan, results["reward"])
        forecast = results.pop(interface.forecasts, None)
        if request.with_obs and forecast is not None:
            is_obs = interface.forecasts == "obs"
            results["obs"] = (
                interface.obs_from_model(forecast) if is_obs else forecast.reshape(*plans.shape[:3], -1)
            )
        return {key: np.array(value, np.float32) for key, value in results.items()}  # it may reuse its arrays

    def _checked(self, returned: dict[str, np.ndarray | None], shape: tuple[int, ...], given: str) -> Results:
        interface = self.interface
        self.keys = self.keys or frozenset(returned)
        needed = {interface.forecasts, *interface.extras}.intersection(KEYS)
        if changed := self.keys.symmetric_difference(returned).intersection(SIGNALS) | (
            needed - returned.keys()
        ):
            raise self.code.breach("predict", f"returned the key {min(changed)!r} from some calls only")
        results = {key: value for key, value in returned.items() if value is not None}
        for key, value in results.items():
            is_latent = key == "latent" and math.prod(value.shape[3:]) == interface.latent_size
            tail = {
                "obs": interface.obs_shape,
                "latent": value.shape[3:] if is_latent else (interface.latent_size,),
            }
            expected = shape + tail.get(key, ())
            if value.shape != expected:
                axes = ", ..." * (key in tail)
                problem = f"returned {key!r} with the shape {list(value.shape)}, {given}."
                raise self.code.breach("predict", f"{problem} It must be [b, n, h{axes}] = {list(expected)}")
        return results

    def _diverged(
        self, results: Results, allowed: bool, given: str, method: str = "predict"
    ) -> list[np.ndarray]:
        """For each result that holds a number which float32 cannot square, the rollouts [b n] that do."""
        found = []
        for key, value in results.items():
            low, high = _RANGES.get(key, (-LARGEST, LARGEST))
            if low <= float(value.min()) and float(value.max()) <= high:
                continue
            bad = ~in_range(np.minimum(value, 0) if key == "clearance" else value)
            if (stray := ~bad & ((value < low) | (value > high))).any():
                problem = f"returned {value[stray][0]:.4g} in {key!r}, which is a chance from 0 to 1."
                raise self.code.breach("predict", f"{problem} Clip it, or apply a sigmoid to a logit")
            if not allowed:
                where = np.argwhere(bad)[0]
                number = "NaN" if np.isnan(value[*where]) else f"{value[*where]:.3g}"
                raise self.code.breach(method, f"returned {number} in {key!r} at {where.tolist()}, {given}")
            found.append(bad.reshape(*bad.shape[:2], -1).any(-1))
        return found

    def _planned_rewards(self, pasts: Sequence[Past], plans: np.ndarray, after: np.ndarray) -> np.ndarray:
        before = np.empty(after.shape, np.float32)
        before[:, :, 0] = self.interface.obs_to_model(np.stack([past.obs[-1:] for past in pasts]))
        before[:, :, 1:] = after[:, :, :-1]
        actions = self.interface.actions_to_model(self.spec.actions, plans)  # the model may alter its copy
        flat = (x.reshape(-1, *x.shape[3:]) for x in (before, actions, after.astype(np.float32)))
        return self._reward(*flat).reshape(plans.shape[:3])

    def _reward(self, *arguments: np.ndarray) -> np.ndarray:
        given = "given observations {} and actions {}".format(*(list(x.shape) for x in arguments))
        rewards = self.code.call("reward", *arguments, doing=f"when {given}")
        if rewards.shape != arguments[0].shape[:1]:
            problem = f"returned the shape {list(rewards.shape)}, {given}. It must give a number for each row"
            raise self.code.breach("reward", problem)
        return np.array(rewards, np.float32)
