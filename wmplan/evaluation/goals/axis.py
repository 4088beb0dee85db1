"""The axis `goals`."""

from dataclasses import dataclass
from typing import ClassVar

from wmplan.core.episode import GOAL_KINDS, GoalKind
from wmplan.envs.goals.envs import GoalEnvs
from wmplan.envs.goals.world import state_channels
from wmplan.evaluation.axis import Axis, Context, Drawing, Table
from wmplan.evaluation.context import make_runner
from wmplan.evaluation.goals import report
from wmplan.evaluation.goals.paths import goal_paths
from wmplan.evaluation.goals.results import GoalFigures, GoalScores
from wmplan.evaluation.goals.straight import fit_straight
from wmplan.evaluation.utility.scores import summarise, with_goal
from wmplan.report.cells import cell, percent


@dataclass(frozen=True)
class Goals(Axis[GoalScores]):
    """Success on near and on far goals, in a run that reaches goals."""

    name: ClassVar[str] = "goals"
    rates: ClassVar[tuple[str, ...]] = ("near.success", "far.success")
    numbers: ClassVar[tuple[str, ...]] = ()

    def score(self, context: Context) -> GoalScores:
        envs = context.envs
        config = context.config
        assert isinstance(envs, GoalEnvs)
        straight, fitting_steps = fit_straight(envs.world, config.env.action_repeat)
        context.env_steps += fitting_steps
        played = context.play(
            make_runner(config, context.environment, straight), context.episodes, "Controls"
        )
        controls = context.control_rows | {report.STRAIGHT: played.rows}

        def figures(kind: GoalKind, budget: int) -> GoalFigures:
            own = summarise([with_goal(context.rollouts.rows, kind)])
            others = {name: summarise([with_goal(rows, kind)])["success"] for name, rows in controls.items()}
            return {"pairs": own["episodes"], "budget": budget, "success": own["success"], "controls": others}

        criterion = envs.world.criterion
        names = state_channels(envs.world.envs)
        paths, readout_error = goal_paths(context, envs)
        return {
            "near": figures("near", config.goals.near_budget),
            "far": figures("far", config.goals.far_budget),
            "along": config.goals.along,
            "tolerance": criterion.tolerance,
            "note": criterion.note,
            "axes": [report.TIME, *(names[channel] for channel in criterion.channels)][-2:],
            "paths": paths,
            "readout_error": readout_error,
        }

    def tables(self, result: GoalScores) -> list[Table]:
        return [report.table(result)]

    def figures(self, result: GoalScores) -> list[Drawing]:
        return [report.drawing(result)]

    def headline(self, result: GoalScores) -> list[str]:
        rates = {kind: result[kind]["success"] for kind in GOAL_KINDS}
        return [f"{kind}: {cell(rate and rate['mean'], percent)}" for kind, rate in rates.items()]
