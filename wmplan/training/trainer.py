"""Training in rounds: the planner collects whole episodes while the model learns from earlier ones."""

import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PyTree

from wmplan.agents.multiplier import Multiplier
from wmplan.core import seeds
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Batch, Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Driver, Params, Scales
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay, episode_rows
from wmplan.runs.checkpoints import Checkpoint
from wmplan.runs.snapshots import TICK, Snapshots
from wmplan.training.config import TrainConfig
from wmplan.training.learner import Learner, as_params
from wmplan.training.metrics import RoundMetrics

UPDATES_PER_CALL = 20
_ENCODED_AT_ONCE = 16
# Each round draws its share of `train.reckless_risk`. Only 0 tests a region that the model is sure of.
_RISK_SHARES = 0, 0, 0.03, 0.2, 1


@dataclass
class Counts:
    env_steps: int = 0
    agent_steps: int = 0
    updates: int = 0
    episodes: int = 0
    diverged_episodes: int = 0
    episode_steps: float = 0.0  # mean env steps of the last round's episodes


class Trainer:
    """No episode spans two rounds, so the state between rounds is all that a resume needs."""

    def __init__(
        self,
        config: TrainConfig,
        learner: Learner,
        spec: Spec,
        seed: int,
        random: Driver,
        planner: Driver,
        replay: Replay | None = None,
        update: Callable[..., Any] | None = None,
        cost_budget: float | None = None,
    ) -> None:
        """`update` stands in for the learner's own, where several seeds share one program."""
        self._config, self._seed, self._random, self._planner = config, seed, random, planner
        self._update, self._state = update or learner.update, learner.init(seeds.init_key(seed))
        self._learner, self._update_key = learner, seeds.update_key(seed)
        self.replay = replay or Replay(spec, config.capacity)
        self.moments = Moments.empty(spec.obs_size)
        self.counts, self.budget = Counts(episode_steps=spec.max_steps), config.env_steps
        self._cost_budget, self.multiplier = cost_budget, Multiplier()
        self.warnings: list[str] = []
        self.episodes: list[Episode] = []  # of the last round
        self.snapshots: Snapshots | None = None

    @property
    def params(self) -> Params:
        return as_params(self._state.average, self._scales())

    def _scales(self) -> Scales:
        multiplier = None if self._cost_budget is None else np.float32(self.multiplier.value)
        return jax.device_put(self.moments.scales()._replace(multiplier=multiplier))

    @property
    def progress(self) -> int:
        """The count by which validations and checkpoints are scheduled."""
        return self.counts.env_steps

    @property
    def finished(self) -> bool:
        return self.progress >= self.budget

    def round(self) -> RoundMetrics:
        params, trained, stop = self.params, self.counts.updates > 0, threading.Event()
        # The learner reads only data from before this round, so the overlap changes no result.
        with ThreadPoolExecutor(1) as pool:
            learning = pool.submit(self._learn, stop)
            try:
                reckless, careful = self._collect(params, self._planner if trained else self._random)
                losses = learning.result()
            finally:
                stop.set()
        self.episodes = episodes = reckless + careful
        self._store(episodes)
        if trained and self._cost_budget is not None:
            self.multiplier = self.multiplier.after(careful, self._cost_budget, self._config.multiplier_rate)
        if self.finished:
            if not self.replay.size:
                raise RunError("The simulation diverged in every episode, so there is nothing to train on.")
            losses = self._learn(threading.Event()) or losses
        returns = [
            e.rows.reward.sum(dtype=np.float64) for e in episodes if e.rows.done[-1] and not e.diverged
        ]
        return self._row(losses, returns)

    def _row(self, losses: dict[str, float], returns: list[float]) -> RoundMetrics:
        counts = self.counts
        row = RoundMetrics(
            env_steps=counts.env_steps,
            agent_steps=counts.agent_steps,
            updates=counts.updates,
            episodes=counts.episodes,
            diverged_episodes=counts.diverged_episodes,
            train_return=float(np.mean(returns)) if returns else None,
            loss=losses,
        )
        return row if self._cost_budget is None else {**row, "multiplier": self.multiplier.value}

    def _collect(self, params: Params, driver: Driver) -> tuple[list[Episode], list[Episode]]:
        """The reckless episodes, and the others."""
        config, counts = self._config, self.counts
        aim = max(config.round_steps, config.random_steps - counts.env_steps)
        # The number of episodes follows from their length and not from the number of envs, so
        # that many envs cannot spend the whole budget in one round.
        count = math.ceil(aim / counts.episode_steps)
        # The model multiplies its risk by `has_cost`, and predicts no clearance where that scale is 0.
        share = np.random.default_rng([self._seed, counts.episodes]).choice(_RISK_SHARES)
        risk = params.scales.has_cost * jax.device_put(np.float32(config.reckless_risk * share))
        optimistic = params.scales._replace(has_cost=risk, clearance=np.float32(0))
        reckless = round(config.reckless * count)

        def play(scales: Scales, size: int, earlier: list[Episode]) -> list[Episode]:
            first, used = counts.episodes + len(earlier), sum(episode.env_steps for episode in earlier)
            chosen = (seeds.episode_seed(self._seed, seeds.Stream.TRAIN, first + i) for i in range(size))
            left = config.env_steps - counts.env_steps - used
            played = (
                driver.play(params._replace(scales=scales), chosen, quota=2 * aim - used, budget=left)
                if size
                else ()
            )
            return sorted(played, key=lambda episode: episode.index)

        unguarded = play(optimistic, reckless, [])
        return unguarded, play(params.scales, count - reckless, unguarded)

    def _store(self, episodes: list[Episode]) -> None:
        counts = self.counts
        counts.episode_steps = float(np.mean([episode.env_steps for episode in episodes]))
        counts.episodes += len(episodes)
        for episode in episodes:
            counts.env_steps += episode.env_steps
            counts.agent_steps += episode.length
            counts.diverged_episodes += episode.diverged
        self._add_to_replay([episode for episode in episodes if not episode.diverged])

    def _add_to_replay(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            self.moments = self.moments.add(episode)
        if episodes:
            rows = Batch._make(map(np.concatenate, zip(*map(episode_rows, episodes), strict=True)))
            self.replay.add(self._encoded(rows))

    def _encoded(self, rows: Batch) -> Batch:
        """A frozen encoder is fitted to the first rows that it meets."""
        encoder, encode, state = self._learner.encoder, self._learner.encode, self._state
        if not (encoder and encode):
            return rows
        if not self.replay.size:
            model = state.weights["model"] | {"encoder": encoder.fit(rows.obs, rows.first)}
            weights = jax.device_put(state.weights | {"model": model})
            self._state = state._replace(weights=weights, average=weights)
        fitted = self._state.weights["model"]["encoder"]
        return rows._replace(obs=in_chunks(partial(encode, fitted), rows.obs, size=_ENCODED_AT_ONCE))

    def _learn(self, stop: threading.Event) -> dict[str, float]:
        """Runs the updates that are due for the data collected so far."""
        config, counts = self._config, self.counts
        if not self.replay.size or counts.env_steps < min(config.random_steps, config.env_steps):
            return {}
        return self._update_until(config.updates_per_step * counts.agent_steps, stop)

    def _update_until(self, updates: float, stop: threading.Event) -> dict[str, float]:
        """Returns the mean of each loss term."""
        config, counts, key = self._config, self.counts, self._update_key
        scales = self._scales()
        calls: list[dict[str, jax.Array]] = []
        while counts.updates < updates and not stop.is_set():
            rng = np.random.default_rng([self._seed, counts.updates])
            shape = UPDATES_PER_CALL, config.batch
            batches = self.replay.sample(rng, shape, config.window, config.elite_replay)
            self._state, terms = self._update(self._state, scales, batches, key)
            if calls:  # waiting for the call before this one keeps the device busy meanwhile
                check_losses(calls[-1], counts.updates - UPDATES_PER_CALL)
            calls.append(terms)
            self._count_updates(UPDATES_PER_CALL)
        if calls:
            check_losses(calls[-1], counts.updates - UPDATES_PER_CALL)
        return self._mean_losses(jax.device_get(calls))

    def _count_updates(self, count: int) -> None:
        """Snapshots follow the updates, since a short run has too few rounds to spread them over."""
        before = self.counts.updates
        self.counts.updates += count
        if self.snapshots and self.counts.updates // TICK > before // TICK:
            trees = {"average": self._state.average, "moments": self.moments}
            record = {"counts": asdict(self.counts)}
            if self._cost_budget is not None:
                record["multiplier"] = self.multiplier._asdict()
            self.snapshots.offer(self.counts.updates, trees, record, self._config.keep_snapshots)

    def _mean_losses(self, calls: list[dict[str, np.ndarray]]) -> dict[str, float]:
        """Also checks the weights, since no loss has seen those of the last update."""
        if not calls:
            return {}
        if not all(np.isfinite(leaf).all() for leaf in jax.device_get(jax.tree.leaves(self._state.weights))):
            raise _not_finite("gradient of the loss", self.counts.updates)
        return {name: float(np.mean([terms[name] for terms in calls])) for name in calls[0]}

    def trees(self) -> dict[str, PyTree]:
        """The arrays of a checkpoint."""
        return {**self._state._asdict(), "moments": self.moments, **self._collected()}

    def _collected(self) -> dict[str, PyTree]:
        return {"replay": self.replay.rows()}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.counts = Counts(**checkpoint.record["counts"])
        self.multiplier = Multiplier(**checkpoint.record.get("multiplier", {}))
        saved = self._state._make(checkpoint.tree(*item) for item in self._state._asdict().items())
        self._state = jax.device_put(saved)
        self.moments = checkpoint.tree("moments", self.moments)
        self._restore_collected(checkpoint)

    def _restore_collected(self, checkpoint: Checkpoint) -> None:
        if "replay-first" in checkpoint.arrays:  # absent while every episode has diverged
            self.replay.add(Batch._make(checkpoint.arrays[f"replay-{name}"] for name in Batch._fields))


def check_losses(terms: Mapping[str, ArrayLike], updates: int) -> None:
    """Names the terms that went wrong first: one update later, all of them are NaN."""
    finite = {name: np.isfinite(values) for name, values in jax.device_get(terms).items()}
    if bad := {name: int(flags.argmin()) for name, flags in finite.items() if not flags.all()}:
        first = min(bad.values())
        names = ", ".join(name for name in bad if bad[name] == first)
        raise _not_finite(f"loss ({names})", updates + first + 1)


def _not_finite(what: str, update: int) -> RunError:
    return RunError(
        f"The {what} became NaN or infinite at update {update}. Saved checkpoints are intact. "
        "A lower train.learning_rate may help."
    )
