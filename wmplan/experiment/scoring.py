"""Plays held-out episodes with one agent and scores them."""

from collections.abc import Callable
from typing import Any

from wmplan.core.protocols import Agent, Driver, HostEnvs, Params
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.data.moments import Moments
from wmplan.evaluation import utility
from wmplan.evaluation.fidelity import fidelity
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment.config import Config
from wmplan.experiment.worlds import World
from wmplan.rollout.decider import Decider
from wmplan.rollout.device import DeviceDriver
from wmplan.rollout.host import HostDriver


class Scorer:
    """Compiles once, and then takes any parameters."""

    def __init__(self, config: Config, world: World, lanes: HostEnvs, agent: Agent) -> None:
        self._config, self._spec = config, world.spec
        self.decider = Decider(agent)
        env, repeat = world.task_env, config.env.action_repeat
        self._driver: Driver = HostDriver(lanes, self.decider, repeat)
        if env and env.backend == "mjx" and not world.spec.image:
            self._driver = DeviceDriver(env, agent, repeat)

    def play(
        self,
        params: Params,
        moments: Moments,
        seed: int,
        stream: Stream,
        episodes: int,
        tick: Callable[[], Any] = lambda: None,
    ) -> utility.Played:
        played = self._driver.play(params, episode_seeds(seed, stream, episodes))
        kept = utility.KEPT_FILMS if self._spec.image else utility.KEPT_EPISODES
        return utility.record(played, self._spec.collision_kinds, moments, tick, kept)

    def fidelity(
        self, forecaster: Forecaster, params: Params, moments: Moments, played: utility.Played
    ) -> dict[str, Any] | None:
        horizon, tolerance = self._config.eval.horizon, self._spec.tolerance
        return fidelity(forecaster, params, moments, played.episodes, horizon, tolerance)
