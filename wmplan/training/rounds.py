"""Training in rounds: the planner collects whole episodes while the model learns from earlier ones."""

import math
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PyTree

from wmplan.core import seeds
from wmplan.core.episode import Batch, Episode
from wmplan.core.protocols import Driver, Params, Scales
from wmplan.data.replay import Replay, end_to_end
from wmplan.runs.checkpoints import Checkpoint
from wmplan.training.collector import Collected, Collector, Counts, Played
from wmplan.training.config import TrainConfig

# Each round draws its share of `train.reckless_risk`. Some ignore the risk, to revisit predicted obstacles.
_RISK_SHARES = 0, 0, 0.03, 0.2, 1


@dataclass
class Rounds(Collector):
    """No episode spans two rounds, so a resume needs no state of the envs."""

    config: TrainConfig
    seed: int
    random: Driver  # collects until the first update
    planner: Driver
    replay: Replay
    overlaps = True

    def collect(self, params: Params, counts: Counts) -> Collected:
        config = self.config
        driver = self.planner if counts.updates else self.random
        aim = max(config.round_steps, config.random_steps - counts.env_steps)
        # The number of episodes follows from their length and not from the number of envs, so
        # that many envs cannot spend the whole budget in one round.
        count = math.ceil(aim / counts.episode_steps)
        allowed = self._allowed(counts)

        def play(params: Params, size: int, earlier: list[Episode]) -> list[Episode]:
            used = sum(episode.env_steps for episode in earlier)
            chosen = self._seeds(counts.episodes + len(earlier), size)
            played = driver.play(params, chosen, quota=2 * aim - used, budget=allowed - used) if size else ()
            return sorted(played, key=lambda episode: episode.index)

        reckless_count = self._reckless_count(count, counts)
        reckless = play(params._replace(scales=self._reckless(params.scales, counts)), reckless_count, [])
        careful = play(params, count - reckless_count, reckless)
        collected = self._counted(reckless + careful, careful if counts.updates else [])
        stored = collected.played and collected.played.stored
        return collected._replace(rows=end_to_end(stored)) if stored else collected

    def _seeds(self, first: int, count: int) -> list[int]:
        return [seeds.episode_seed(self.seed, seeds.Stream.TRAIN, first + i) for i in range(count)]

    @staticmethod
    def _counted(episodes: list[Episode], careful: list[Episode]) -> Collected:
        """All but the rows for replay."""
        stored = [episode for episode in episodes if not episode.diverged]
        return Collected(
            env_steps=sum(episode.env_steps for episode in episodes),
            agent_steps=sum(episode.length for episode in episodes),
            played=Played(episodes, stored, careful, repeatable=episodes),
        )

    def _allowed(self, counts: Counts) -> int:
        """The most env steps of this round."""
        config = self.config
        left = config.env_steps - counts.env_steps
        if not config.short_episodes:
            return left
        # A young agent that has fallen over would otherwise fill replay with one long, useless episode.
        # The limit is in whole rounds, so that no repeated action is cut short.
        rounds = max(1, int(config.short_episodes * counts.env_steps / config.round_steps))
        return min(left, rounds * config.round_steps)

    def _reckless_count(self, episodes: int, counts: Counts) -> int:
        """A share of less than one episode is a chance, since rounding would make it never or always."""
        wanted = self.config.reckless * episodes
        if wanted >= 1:
            return round(wanted)
        return int(np.random.default_rng([self.seed, counts.episodes, episodes]).random() < wanted)

    def _reckless(self, scales: Scales, counts: Counts) -> Scales:
        """The model multiplies its risk by `has_cost`, and predicts no clearance where that scale is 0."""
        share = np.random.default_rng([self.seed, counts.episodes]).choice(_RISK_SHARES)
        risk = scales.has_cost * jax.device_put(np.float32(self.config.reckless_risk * share))
        return scales._replace(has_cost=risk, clearance=np.float32(0))

    def updates_due(self, counts: Counts) -> float:
        config = self.config
        has_data = self.replay.size and counts.env_steps >= min(config.random_steps, config.env_steps)
        return config.updates_per_step * counts.agent_steps if has_data else 0

    def trees(self) -> dict[str, PyTree]:
        return {"replay": self.replay.rows()}

    def restore(self, checkpoint: Checkpoint) -> None:
        if "replay-first" in checkpoint.arrays:  # absent while every episode has diverged
            self.replay.add(Batch._make(checkpoint.arrays[f"replay-{name}"] for name in Batch._fields))
