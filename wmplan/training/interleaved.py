"""Training as DreamerV3 does it: after each step of the envs, the updates that are due."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.protocols import HostEnvs, Scales
from wmplan.data.replay import Replay
from wmplan.data.stream_replay import StreamReplay
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import ActiveEpisode
from wmplan.rollout.lockstep import Lockstep, Trace
from wmplan.runs.checkpoints import Checkpoint, named_leaves
from wmplan.training.learner import Learner, as_params
from wmplan.training.trainer import UPDATES_PER_CALL, RoundMetrics, TrainConfig, Trainer, check_losses


def updates_per_call(config: TrainConfig, envs: int) -> int:
    """About those due after one step of the envs. A fixed count is compiled once."""
    return int(np.clip(envs * config.updates_per_step, 1, UPDATES_PER_CALL))


class _Position(NamedTuple):
    steps: Any  # of the replay
    served: Any
    before_learning: Any  # agent steps


class InterleavedTrainer(Trainer):
    """A round is only the stretch between two rows of metrics. Episodes go on across rounds."""

    def __init__(
        self,
        config: TrainConfig,
        learner: Learner,
        seed: int,
        envs: HostEnvs,
        controller: Controller,
        repeat: int,
        update: Callable[..., Any] | None = None,
        cost_budget: float | None = None,
    ) -> None:
        """`update` stands in for the learner's `update_from`. The controller's agent is an `Mpc`."""
        agent: Any = controller.agent
        self._controller, self._keeps_beliefs = controller, optional.loss_from(agent.model) is not None
        no_driver: Any = None
        update, unused = update or learner.update_from, Replay(envs.spec, 1)
        super().__init__(config, learner, envs.spec, seed, no_driver, no_driver, unused, update, cost_budget)
        self._carries = jax.vmap(controller.initial, None, axis_size=envs.size)(self.params)
        self._streams = StreamReplay(envs.spec, config.capacity, config.window, envs.size, self._beliefs())
        self._envs, self._before_learning = Lockstep(envs, repeat, seed), 0
        self._per_call = updates_per_call(config, envs.size)

    def round(self) -> RoundMetrics:
        """The first lasts until learning can start, so that no update goes without the data's scales."""
        config, counts, scales, is_learning = self._config, self.counts, self._scales(), self._can_learn()
        end = (counts.env_steps // config.round_steps + 1) * config.round_steps
        seen = {episode.index: len(episode.plans) for episode in self._envs.active.values()}
        ended: list[ActiveEpisode] = []
        played: dict[int, ActiveEpisode] = {}
        calls: list[dict[str, np.ndarray]] = []
        while not self.finished and (counts.env_steps < end if is_learning else not self._can_learn()):
            played |= {episode.index: episode for episode in self._envs.active.values()}
            ended += self._act(scales)
            if not is_learning:
                self._before_learning = counts.agent_steps
            due = config.updates_per_step * (counts.agent_steps - self._before_learning)
            while counts.updates + self._per_call <= due:
                calls.append(self._learn_once(scales))
        for episode in played.values():
            start = seen.get(episode.index, 0)
            if len(episode.plans) > start and not episode.steps[-1].diverged:
                self.moments = self.moments.add(episode.finish(start))
        whole = [episode.finish() for episode in ended if not episode.steps[-1].diverged]
        counts.episodes += len(ended)
        self.episodes = whole if counts.episodes else [e.finish() for e in played.values() if e.plans]
        counts.diverged_episodes += len(ended) - len(whole)
        if is_learning and self._cost_budget is not None:
            self.multiplier = self.multiplier.after(whole, self._cost_budget, config.multiplier_rate)
        return self._row(self._mean_losses(calls), [e.rows.reward.sum(dtype=np.float64) for e in whole])

    def _can_learn(self) -> bool:
        config, replay = self._config, self._streams
        has_enough = replay.windows >= config.batch * config.window or replay.is_full
        return has_enough and self.counts.env_steps >= config.random_steps

    def _beliefs(self) -> Any:
        return jax.device_get(self._carries.belief) if self._keeps_beliefs else None

    def _act(self, scales: Scales) -> list[ActiveEpisode]:
        """Takes the actions that were chosen last, stores what follows, and chooses the next."""
        envs, params = self._envs, as_params(self._state.average, scales)
        ended = envs.step(jax.device_get(self._carries.action), self.budget - self.counts.env_steps)
        self.counts.env_steps += envs.env_steps
        self.counts.agent_steps += envs.agent_steps
        inputs = jax.device_put(envs.agent_inputs())
        self._carries, _ = self._controller.many(params, self._carries, inputs, None)
        self._streams.add(envs.rows(), self._beliefs())
        return ended

    def _learn_once(self, scales: Scales) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self._seed, self.counts.updates])
        places = self._streams.draw(rng, (self._per_call, self._config.batch))
        windows = jax.device_put(self._streams.read(places))
        self._state, *found = self._update(self._state, scales, *windows, self._update_key)
        terms, beliefs = jax.device_get(found)
        check_losses(terms, self.counts.updates)
        self._streams.refresh(places, beliefs)
        self._count_updates(self._per_call)
        return terms

    def _collected(self) -> dict[str, PyTree]:
        replay = self._streams
        return {
            "replay": replay.rows(),
            "beliefs": replay.beliefs(),
            "position": _Position(replay.steps, replay.served, self._before_learning),
            "trace": self._envs.trace(),
            "carries": self._carries,
        }

    def _restore_collected(self, checkpoint: Checkpoint) -> None:
        def saved(name: str, like: Any) -> Any:
            leaves = [checkpoint.arrays[key] for key in named_leaves({name: like})]
            return jax.tree.unflatten(jax.tree.structure(like), leaves)

        rows, trace, position = (
            saved(name, kind._make(kind._fields))
            for name, kind in (("replay", Batch), ("trace", Trace), ("position", _Position))
        )
        steps, served, self._before_learning = map(int, position)
        self._streams.restore(rows, saved("beliefs", self._beliefs()), steps, served)
        self._carries = jax.device_put(checkpoint.tree("carries", self._carries))
        if not self._envs.retrace(trace):
            self.warnings.append(
                "The env did not repeat its episodes from their seeds and actions, so those in progress at "
                f"{self.counts.env_steps} env steps were dropped. The run differs from an unbroken one."
            )
