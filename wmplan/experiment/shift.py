"""The three axes again, in worlds that differ from the one the model was trained in."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import jax
import msgspec
import numpy as np
from jax import Array

from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, Params
from wmplan.core.seeds import Stream
from wmplan.envs.changes import Change
from wmplan.evaluation import utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.plausibility.surprise import Watcher
from wmplan.experiment import assembly, axes, progress
from wmplan.experiment.scoring import Scorer
from wmplan.experiment.stored import StoredRun
from wmplan.experiment.worlds import World, make_world

_UNCHANGED = {"mass": 1.0, "friction": 1.0, "noise": 0.0, "layout": 1.0}
_BRIEF = "pairs", "pairwise_acc", "abs_auroc", "mean_margin", "intervals", "not_applicable"


@dataclass(frozen=True)
class _NoisyAgent:
    agent: Agent
    noise: np.ndarray  # [o] standard deviations
    sees_state: bool = False

    def initial(self, params: Params) -> Any:
        return self.agent.initial(params)

    def act(self, params: Params, carry: Any, obs: Array, key: Array) -> tuple[Any, Array]:
        draw = jax.random.normal(jax.random.fold_in(key, 99), obs.shape)
        return self.agent.act(params, carry, obs + self.noise * draw, key)


class _NoisyForecaster(Forecaster):
    """Noise is in what the model is shown. The truth that it is scored against has none."""

    noise: np.ndarray | None = None

    def _history(self, params: Params, episode: Episode, rows_needed: int) -> Any:
        if self.noise is not None:
            obs, rng = episode.rows.obs, np.random.default_rng(episode.seed)
            noisy = obs + self.noise * rng.standard_normal(obs.shape, np.float32)
            episode = replace(episode, rows=episode.rows._replace(obs=noisy))
        return super()._history(params, episode, rows_needed)


def shift(run: StoredRun, world: World, quiet: bool) -> dict[str, Any]:
    """For each kind of change, a point for each size. All points start from the same seeds."""
    if not world.has_env:
        return {"every change": {"not_applicable": "it needs an env"}}
    settings = run.config.shift
    smaller = msgspec.structs.replace(run.config.eval, episodes=settings.episodes, pairs=settings.pairs)
    config = msgspec.structs.replace(run.config, eval=smaller)
    agent = assembly.make_mpc(config, run.spec, run.model, config.agent.planner)
    forecaster, watcher = (
        _NoisyForecaster(run.model, run.spec.image),
        Watcher(run.model, bool(run.spec.image)),
    )

    def measure(world: World, size: float = 0.0) -> dict[str, Any]:
        forecaster.noise = noise = (size * run.moments.obs.std).astype(np.float32) if size else None
        with closing(world.lanes()) as lanes:
            scorer = Scorer(config, world, lanes, agent if noise is None else _NoisyAgent(agent, noise))
            played = scorer.play(run.params, run.moments, config.seed, Stream.TEST, settings.episodes)
        kinds = axes.plausibility(config, world, watcher, run.params, played.episodes, noise)
        return {
            "utility": {config.agent.planner: utility.summarise([played.rows])},
            "fidelity": scorer.fidelity(forecaster, run.params, run.moments, played),
            "plausibility": {kind: {k: v[k] for k in _BRIEF if k in v} for kind, v in kinds.items()},
        }

    result: dict[str, Any] = {}
    sizes = {name: sorted({same, *getattr(settings, name)}) for name, same in _UNCHANGED.items()}
    with progress.bar("Shifting", sum(map(len, sizes.values())), quiet) as advance:
        unchanged = measure(world)
        for name, same in _UNCHANGED.items():
            if reason := _why_not(run, world, name, sizes[name]):
                result[name] = {"not_applicable": reason}
                advance(len(sizes[name]))
                continue
            result[name] = {"unchanged": same, "points": []}
            for size in sizes[name]:
                if size == same:
                    point = unchanged
                else:
                    point = measure(world, size) if name == "noise" else measure(_changed(run, name, size))
                result[name]["points"].append({"size": size} | point)
                advance()
    return result


def _changed(run: StoredRun, name: str, size: float) -> World:
    return make_world(run.config.env, Change()._replace(**{name: size}))  # type: ignore[arg-type]


def _why_not(run: StoredRun, world: World, name: str, sizes: list[float]) -> str | None:
    """A change that alters nothing would pass for one that the model withstands."""
    if len(sizes) < 2:
        return f"shift.{name} lists no change"
    if name == "noise":
        return None
    paths = []
    for each in (
        world,
        _changed(run, name, max(sizes, key=lambda size: abs(size - 1))) if world.stage else world,
    ):
        if each.stage is None:
            return axes.NO_SIMULATOR
        with closing(each.stage()) as stage:
            rng = np.random.default_rng(0)
            paths.append(stage.states(stage.play(stage.starts(rng, 64), stage.wander(rng, 64, 10)).sims))
    return f"{name} has no effect in this scene" if np.allclose(paths[0], paths[1], atol=1e-3) else None
