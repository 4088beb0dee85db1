"""The axis `roles`, put together for a run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from wmplan.evaluation.roles import engine, evaluator
from wmplan.evaluation.roles.field import Field
from wmplan.evaluation.roles.interaction import interaction
from wmplan.evaluation.roles.planning import action_planner
from wmplan.experiment import assembly, progress
from wmplan.experiment.stored import StoredRun
from wmplan.experiment.worlds import World
from wmplan.rollout.dream import Judge


@contextmanager
def open_field(run: StoredRun, world: World) -> Iterator[Field]:
    """Its dreams are judged by the task's own rule, where that can be applied to them."""
    config, env = run.config, world.task_env
    planner = assembly.make_mpc(config, run.spec, run.model, config.agent.planner)
    with closing(world.lanes()) as lanes:
        trained = run.model, run.params, run.moments
        field = Field(lanes, config.env.action_repeat, *trained, planner, config.seed, config.roles.updates)
        if env and env.task.has_goal and env.is_invertible and not run.spec.image:
            task: Any = env.task
            field.judged_by(Judge("the task's rule", lambda obs: task.reached(task.state(obs)), True))
        yield field


def roles(run: StoredRun, world: World, quiet: bool) -> dict[str, Any]:
    if not world.has_env:
        return {"not_applicable": "it needs an env"}
    sizes, episodes, result = run.config.roles.trajectories, run.config.eval.episodes, {}
    with open_field(run, world) as field, progress.bar("Roles", 5, quiet) as advance:
        real = field.demonstrations(max(sizes), dreamt=False)
        policies, trials = evaluator.graded_policies(field, real)
        if not field.judge:
            field.judged_by(evaluator.learned_judge(field, trials))
        advance()
        for name, measure in {
            "data_engine": lambda: engine.data_engine(field, real, sizes, episodes),
            "policy_evaluator": lambda: evaluator.policy_evaluator(field, policies, episodes),
            "action_planner": lambda: action_planner(field, episodes),
            "interaction": lambda: interaction(field),
        }.items():
            result[name] = measure()
            advance()
    return result
