"""What an assessment saves with each episode, to tell whether it would still be played alike.

A doubt costs only the time to play the episodes again, so here any edit of the planner or reward counts.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmplan.config.schema import Config
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.sources import source_digest
from wmplan.core.trees import tree_digest
from wmplan.envs.environment import Environment
from wmplan.experiment.fingerprint import RunFingerprint
from wmplan.models.outside.fingerprint import Cases, Fingerprint, make_cases, take_fingerprint
from wmplan.models.outside.predictor import Predictor
from wmplan.rollout.recording import Recording

_PLANS = 8  # from each of the states at which the model is tried

Stamp = Mapping[str, np.ndarray]


class Entry(NamedTuple):
    episode: Episode
    stamp: Stamp


class AgentStamper:
    def __init__(
        self, config: Config, environment: Environment, predictor: Predictor, params: Params
    ) -> None:
        self._config = config
        self._environment = environment
        # Its own counts, so that the share of rollouts that diverge does not depend on where a run resumed.
        self._predictor = copy(predictor)
        self._now = RunFingerprint.take(config, environment, with_model=False)
        # A notice names the key of what changed. The scales hold the reward's unit and any cost multiplier.
        self._digests = {
            "the planner": source_digest(config.agent.planner) + tree_digest(self._now.responses),
            "objective.reward": source_digest(config.objective.reward),
            "the scale of the objective": tree_digest(params.scales),
        }

    def stamp(self, episode: Episode) -> Stamp:
        model = take_fingerprint(self._predictor, self._cases(episode))
        return {
            "digests": np.array(list(self._digests.values())),
            "env_source": np.array(self._now.sources.env),
            "rewards": self._rewards(episode),
            "mean": model.mean,
            "variance": model.variance,
        }

    def what_changed(self, entries: Iterable[Entry]) -> str | None:
        recordings: dict[str, list[Recording]] = {}  # by the env's source at the time
        for episode, stamp in entries:
            if changed := self._what_changed_in_the_agent(episode, stamp):
                return changed
            recordings.setdefault(str(stamp["env_source"]), []).append(Recording.of(episode))
        for source, own in recordings.items():
            then = replace(self._now, sources=replace(self._now.sources, env=source), recordings=own)
            if changed := then.what_changed(self._now, self._config, self._environment):
                return changed
        return None

    def _what_changed_in_the_agent(self, episode: Episode, stamp: Stamp) -> str | None:
        if not np.allclose(stamp["rewards"], self._rewards(episode), rtol=1e-5, atol=1e-7):
            return "objective.reward"
        for (name, now), then in zip(self._digests.items(), stamp["digests"], strict=True):
            if now != then:
                return name
        model = Fingerprint(self._cases(episode), stamp["mean"], stamp["variance"])
        return None if model.matches(self._predictor, self._config.model.tolerance) else "the model"

    def _cases(self, episode: Episode) -> Cases:
        cases = make_cases(self._environment.spec, [episode], self._config.agent.horizon)
        return cases._replace(plans=cases.plans[:, :_PLANS])

    def _rewards(self, episode: Episode) -> np.ndarray:
        if episode.diverged or not self._config.objective.reward:
            return np.zeros(episode.length, np.float32)
        obs = episode.rows.obs
        return self._predictor.real_rewards(obs[:-1], episode.actions[1:], obs[1:])
