"""Plays held-out episodes with one agent and scores them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wmplan.agents.random import Random
from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, HostEnvs, Params
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.data.moments import Moments
from wmplan.evaluation import utility
from wmplan.evaluation.fidelity import fidelity
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment.config import Config
from wmplan.experiment.programs import RANDOM_HOLD, Player
from wmplan.experiment.worlds import World


class Scorer:
    """Compiles once, and then takes any parameters."""

    def __init__(self, config: Config, world: World, lanes: HostEnvs | None, agent: Agent | Player) -> None:
        """Without `lanes`, it plays no episodes."""
        player = agent if isinstance(agent, Player) else Player(config, world, agent)
        self._config, self._spec = config, world.spec
        self.decider, self._driver = player.decider, player.driver(lanes) if lanes else None

    def play(
        self,
        params: Params,
        moments: Moments,
        seed: int,
        stream: Stream,
        episodes: int,
        tick: Callable[[], Any] = lambda: None,
    ) -> utility.Played:
        played = self._driver.play(params, episode_seeds(seed, stream, episodes)) if self._driver else ()
        kept = utility.KEPT_FILMS if self._spec.image else utility.KEPT_EPISODES
        return utility.record(played, self._spec.collision_kinds, moments, tick, kept)

    def fidelity(
        self,
        forecaster: Forecaster,
        params: Params,
        moments: Moments,
        played: utility.Played,
        random: Sequence[Episode] | None = None,
    ) -> dict[str, Any] | None:
        """Given episodes of `random` actions, it also scores those, and the steps around contacts."""
        horizon, tolerance = self._config.eval.horizon, self._spec.tolerance
        curves = partial(fidelity, forecaster, params, moments, horizon=horizon, tolerance=tolerance)
        own = curves(played.episodes)
        if own is None or random is None:
            return own
        return own | {
            "random": curves(random),
            "contacts": curves([*played.episodes, *random], near_contacts=True),
        }


def random_episodes(
    config: Config,
    world: World,
    lanes: HostEnvs | None,
    params: Params,
    moments: Moments,
    player: Player | None = None,
) -> utility.Played:
    """From the first test seeds. `player` is one whose program is already compiled."""
    count = min(config.eval.episodes, utility.KEPT_FILMS if world.spec.image else utility.KEPT_EPISODES)
    scorer = Scorer(config, world, lanes, player or Random(world.spec.actions, RANDOM_HOLD))
    return scorer.play(params, moments, config.seed, Stream.TEST, count)


def held_out(world: World, stream: Stream, played: Callable[[], utility.Played]) -> list[Episode]:
    """The episodes that forecasts are scored on: a dataset's own, or else the agent's."""
    if world.data:
        return world.data.test if stream == Stream.TEST else world.data.validation
    return played().episodes
