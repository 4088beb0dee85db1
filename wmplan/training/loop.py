"""The training loop: collect, store in replay, and make the updates that are due."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from wmplan.agents.multiplier import Multiplier
from wmplan.core import seeds
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params, Scales
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import Ring, end_to_end
from wmplan.runs.checkpoints import Checkpoint
from wmplan.runs.snapshots import TICK, Snapshots
from wmplan.training.collector import Collected, Collector, Counts, Played
from wmplan.training.compiled_rounds import CompiledRounds
from wmplan.training.config import TrainConfig
from wmplan.training.learner import Learner, as_params
from wmplan.training.metrics import RoundMetrics, Terms, check_losses, check_weights, round_metrics


@dataclass
class Trainer:
    """A round is the stretch between two rows of metrics. A run can be saved and resumed between rounds."""

    config: TrainConfig
    spec: Spec
    seed: int
    learner: Learner
    collector: Collector
    replay: Ring
    cost_budget: float | None = None
    snapshots: Snapshots | None = None

    def __post_init__(self) -> None:
        self.update: Callable[..., Any] = self.learner.update  # seeds that train together replace it
        self._update_key = seeds.update_key(self.seed)
        self._state = self.learner.init(seeds.init_key(self.seed))
        self.moments = Moments.empty(self.spec.obs_size)
        self.counts = Counts(episode_steps=self.spec.max_steps)
        self.multiplier = Multiplier()
        self.budget = self.collector.update_budget or self.config.env_steps
        self.played = Played()  # in the last round

    @property
    def params(self) -> Params:
        return as_params(self._state.average, self._scales())

    @property
    def progress(self) -> int:
        """The count by which validations and checkpoints are scheduled."""
        return self.counts.updates if self.collector.update_budget else self.counts.env_steps

    @property
    def finished(self) -> bool:
        return self.progress >= self.budget

    def preload(self, episodes: Sequence[Episode]) -> None:
        self.moments = reduce(Moments.add, episodes, self.moments)
        self._store(Collected(end_to_end(episodes)))

    def round(self) -> RoundMetrics:
        scales = self._scales()
        losses: list[Terms] = []
        played = None
        while played is None:
            params = as_params(self._state.average, scales)
            if isinstance(self.collector, CompiledRounds) and self.counts.updates:
                collected, losses = self._in_one_program(self.collector, scales)
                self._store(collected)
            elif self.collector.overlaps:
                collected, losses = self._collect_while_learning(params)
                self._store(collected)
            else:
                collected = self.collector.collect(params, self.counts)
                self._store(collected)
                losses += self._learn(scales)
            played = collected.played
        self._tally(played)
        if self.finished:
            if not self.replay.size:
                raise RunError("The simulation diverged in every episode, so there is nothing to train on.")
            losses = self._learn(self._scales()) or losses  # overlapping updates have not seen the last data
        if losses:
            check_weights(self._state.weights, self.counts.updates)
        row = round_metrics(self.counts, played, losses)
        return row if self.cost_budget is None else {**row, "multiplier": self.multiplier.value}

    def _collect_while_learning(self, params: Params) -> tuple[Collected, list[Terms]]:
        """Neither thread reads what the other writes, so the overlap changes no result."""
        counts = replace(self.counts)  # a copy, which the updates do not advance
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            learning = pool.submit(self._learn, params.scales, stop.is_set)
            try:
                return self.collector.collect(params, counts), learning.result()
            finally:
                stop.set()

    def _in_one_program(self, rounds: CompiledRounds, scales: Scales) -> tuple[Collected, list[Terms]]:
        """It draws the same windows as `_learn` would."""
        counts = self.counts
        before = counts.updates
        per_call = rounds.updates_per_call
        calls = range(before, math.ceil(rounds.updates_due(counts)), per_call)[: rounds.program.most_calls]
        starts = [rounds.replay.starts(self._rng(first), (per_call, self.config.batch)) for first in calls]
        self._state, collected, losses = rounds.play_and_learn(
            self._state, scales, self._update_key, starts, counts
        )
        for first, terms in zip(calls, losses, strict=True):
            check_losses(terms, first)
        counts.updates += per_call * len(calls)
        self._offer_snapshot(before)
        return collected, losses

    def _tally(self, played: Played) -> None:
        self.played = played
        self.moments = reduce(Moments.add, played.stored, self.moments)
        if played.ended:
            self.counts.episodes += len(played.ended)
            self.counts.diverged_episodes += sum(episode.diverged for episode in played.ended)
            self.counts.episode_steps = float(np.mean([episode.env_steps for episode in played.ended]))
        if (budget := self.cost_budget) is not None:
            self.multiplier = self.multiplier.after(played.careful, budget, self.config.multiplier_rate)

    def _store(self, collected: Collected) -> None:
        self.counts.env_steps += collected.env_steps
        self.counts.agent_steps += collected.agent_steps
        if rows := collected.rows:
            if not self.replay.size:
                self._state = self.learner.fit_encoder(self._state, rows)
            self.replay.add(self.learner.encoded(self._state, rows), collected.beliefs)

    def _learn(self, scales: Scales, is_stopped: Callable[[], bool] = lambda: False) -> list[Terms]:
        """Makes the updates that are due, and returns the loss terms of each call."""
        counts = self.counts
        per_call = self.collector.updates_per_call
        due = self.collector.updates_due(counts)
        losses: list[Terms] = []
        while counts.updates < due and not is_stopped():
            windows = self.replay.draw(
                self._rng(counts.updates), (per_call, self.config.batch), self.config.window
            )
            rows, starts = jax.device_put((windows.rows, windows.starts))
            self._state, terms, beliefs = self.update(self._state, scales, rows, self._update_key, starts)
            self.replay.refresh(windows, beliefs)
            if losses:  # waiting for the call before this one keeps the device busy meanwhile
                check_losses(losses[-1], counts.updates - per_call)
            losses.append(terms)
            counts.updates += per_call
            self._offer_snapshot(counts.updates - per_call)
        if losses:
            check_losses(losses[-1], counts.updates - per_call)
        return jax.device_get(losses)

    def _rng(self, updates: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, updates])

    def _offer_snapshot(self, before: int) -> None:
        """Snapshots follow the updates, since a short run has too few rounds to spread them over."""
        updates = self.counts.updates
        if self.snapshots and updates // TICK > before // TICK:
            trees = {"average": self._state.average, "moments": self.moments}
            self.snapshots.offer(updates, trees, self.record(), self.config.keep_snapshots)

    def _scales(self) -> Scales:
        multiplier = None if self.cost_budget is None else np.float32(self.multiplier.value)
        return jax.device_put(self.moments.scales()._replace(multiplier=multiplier))

    def record(self) -> dict[str, Any]:
        """What a checkpoint or a snapshot keeps as JSON."""
        record = {"counts": asdict(self.counts)}
        return record if self.cost_budget is None else record | {"multiplier": self.multiplier._asdict()}

    def trees(self) -> dict[str, PyTree]:
        """The arrays of a checkpoint."""
        return {**self._state._asdict(), "moments": self.moments, **self.collector.trees()}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.counts = Counts(**checkpoint.record["counts"])
        self.multiplier = Multiplier(**checkpoint.record.get("multiplier", {}))
        saved = self._state._make(checkpoint.tree(*item) for item in self._state._asdict().items())
        self._state = jax.device_put(saved)
        self.moments = checkpoint.tree("moments", self.moments)
        self.collector.restore(checkpoint)
