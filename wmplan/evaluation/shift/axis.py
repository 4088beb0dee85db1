"""The axis `shift`."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from wmplan.config.schema import Cases, Episodes
from wmplan.core import progress
from wmplan.core.options import NonNegative
from wmplan.envs.environment import Environment
from wmplan.envs.mujoco.changes import Change
from wmplan.envs.registry import make_environment
from wmplan.evaluation.axis import NO_SIMULATOR, Axis, Context, Drawing, Table
from wmplan.evaluation.context import make_runner
from wmplan.evaluation.fidelity.curves import error_curves
from wmplan.evaluation.plausibility.axis import violations
from wmplan.evaluation.plausibility.scores import KindScores, NoPairs
from wmplan.evaluation.plausibility.surprise import SurpriseScorer
from wmplan.evaluation.shift import report
from wmplan.evaluation.shift.noise import NoisyAgent, NoisyForecaster
from wmplan.evaluation.shift.results import BriefKindScores, ByChange, Measures, Point
from wmplan.evaluation.utility.axis import Utility

Factors = Annotated[tuple[Annotated[float, Meta(ge=0.01, le=100)], ...], Meta(max_length=32)]
_UNCHANGED = {"mass": 1.0, "friction": 1.0, "noise": 0.0, "layout": 1.0}


@dataclass(frozen=True)
class Shift(Axis[ByChange]):
    """Utility, fidelity and plausibility under other masses, friction, layouts and sensor noise."""

    mass: Factors = (0.5, 2.0, 4.0)
    friction: Factors = (0.25, 0.5, 2.0)
    noise: Annotated[tuple[NonNegative, ...], Meta(max_length=32)] = (0.02, 0.05, 0.2)
    layout: Factors = (0.7, 0.85, 1.2)
    episodes: Episodes = 50  # at each point
    pairs: Cases = 100

    name: ClassVar[str] = "shift"
    numbers: ClassVar[tuple[str, ...]] = ()

    def score(self, context: Context) -> ByChange:
        """For each kind of change, a point for each size. All points start from the same seeds."""
        if not context.environment.has_env:
            return {"every change": {"not_applicable": "it needs an env"}}
        image, agent = context.environment.spec.image, context.runner.agent
        forecaster = NoisyForecaster(context.model, image)
        scorer = SurpriseScorer(context.model, bool(image))
        config = msgspec.structs.replace(
            context.config, eval=msgspec.structs.replace(context.config.eval, pairs=self.pairs)
        )
        base = replace(context, config=config, forecaster=forecaster, episodes=self.episodes, quiet=True)

        def measure(environment: Environment, size: float = 0.0) -> Measures:
            forecaster.noise = noise = (size * context.moments.obs.std).astype(np.float32) if size else None
            runner = make_runner(config, environment, agent if noise is None else NoisyAgent(agent, noise))
            with closing(environment.make_envs()) as envs:
                shifted = replace(base, environment=replace(environment, data=None), envs=envs, runner=runner)
                return {
                    "utility": Utility().score(shifted),
                    "fidelity": error_curves(shifted, shifted.held_out),
                    "plausibility": {
                        kind: _brief(scores) for kind, scores in violations(shifted, scorer, noise).items()
                    },
                }

        result: ByChange = {}
        sizes = {name: sorted({same, *getattr(self, name)}) for name, same in _UNCHANGED.items()}
        with progress.bar("Shifting", sum(map(len, sizes.values())), context.quiet) as advance:
            unchanged = measure(context.environment)
            for name, same in _UNCHANGED.items():
                if reason := _reason_to_skip(context, name, sizes[name]):
                    result[name] = {"not_applicable": reason}
                    advance(len(sizes[name]))
                    continue
                points: list[Point] = []
                for size in sizes[name]:
                    if size == same:
                        measures = unchanged
                    elif name == "noise":
                        measures = measure(context.environment, size)
                    else:
                        measures = measure(_changed(context, name, size))
                    points.append({"size": size, **measures})
                    advance()
                result[name] = {"unchanged": same, "points": points}
        return result

    def tables(self, result: ByChange) -> list[Table]:
        return report.tables(result)

    def figures(self, result: ByChange) -> list[Drawing]:
        caption = (
            "The model is frozen. The grey line marks the env it was trained in; bars are 95% intervals."
        )
        return [Drawing("Under shift", caption, report.against_shift(result))]


def _brief(scores: KindScores | NoPairs) -> BriefKindScores | NoPairs:
    if "not_applicable" in scores:
        return scores
    return {
        "pairs": scores["pairs"],
        "pairwise_acc": scores["pairwise_acc"],
        "abs_auroc": scores["abs_auroc"],
        "mean_margin": scores["mean_margin"],
        "intervals": scores["intervals"],
    }


def _changed(context: Context, name: str, size: float) -> Environment:
    return make_environment(context.config.env, Change()._replace(**{name: size}))  # type: ignore[arg-type]


def _reason_to_skip(context: Context, name: str, sizes: list[float]) -> str | None:
    """Skips a change that has no effect on the scene, since the model would seem to be robust to it."""
    if len(sizes) < 2:
        return f"shift.{name} lists no change"
    if name == "noise":
        return None
    if context.environment.make_simulator is None:
        return NO_SIMULATOR
    paths = []
    for each in context.environment, _changed(context, name, max(sizes, key=lambda size: abs(size - 1))):
        assert each.make_simulator
        with closing(each.make_simulator()) as simulator:
            rng = np.random.default_rng(0)
            starts = simulator.starts(rng, 64)
            trajectories = simulator.play(starts, simulator.random_actions(rng, 64, 10))
            paths.append(simulator.state_observations(trajectories.sims))
    return f"{name} has no effect in this scene" if np.allclose(paths[0], paths[1], atol=1e-3) else None
