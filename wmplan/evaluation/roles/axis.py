"""The axis `roles`."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from wmplan.core import progress
from wmplan.evaluation.axis import Axis, Context, Drawing, Table
from wmplan.evaluation.roles import engine, evaluator, figures, tables
from wmplan.evaluation.roles.envs import RoleEnvs
from wmplan.evaluation.roles.interaction import interaction
from wmplan.evaluation.roles.planning import action_planner
from wmplan.rollout.imagined import SuccessClassifier

Sizes = Annotated[tuple[Annotated[int, Meta(ge=1, le=5000)], ...], Meta(min_length=1, max_length=16)]
ByRole = dict[str, Any]


@dataclass(frozen=True)
class Roles(Axis[ByRole]):
    """The model as a data engine, a policy evaluator and an action planner."""

    trajectories: Sizes = (10, 30, 100)
    updates: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_000  # of each small network

    name: ClassVar[str] = "roles"
    numbers: ClassVar[tuple[str, ...]] = tuple(
        f"policy_evaluator.{score}" for score in ("pearson", "spearman", "optimism")
    )

    def role_envs(self, context: Context) -> RoleEnvs:
        """Success in imagination is decided by the task's own rule, where that applies to an observation."""
        config, env = context.config, context.environment.task_env
        assert context.envs
        trained = context.model, context.params, context.moments
        envs = RoleEnvs(
            context.envs, config.env.action_repeat, *trained, context.runner.agent, config.seed, self.updates
        )
        if env and env.task.has_goal and env.is_invertible and not envs.spec.image:
            task: Any = env.task
            envs.judged_by(
                SuccessClassifier("the task's rule", lambda obs: task.reached(task.state(obs)), True)
            )
        return envs

    def score(self, context: Context) -> ByRole:
        if not context.environment.has_env:
            return {"not_applicable": "it needs an env"}
        envs, episodes, result = self.role_envs(context), context.episodes, {}
        with progress.bar("Roles", 5, context.quiet) as advance:
            real = envs.demonstrations(max(self.trajectories), dreamt=False)
            policies, trials = evaluator.graded_policies(envs, real)
            if not envs.judge:
                envs.judged_by(evaluator.learned_judge(envs, trials))
            advance()
            for name, measure in {
                "data_engine": lambda: engine.data_engine(envs, real, self.trajectories, episodes),
                "policy_evaluator": lambda: evaluator.policy_evaluator(envs, policies, episodes),
                "action_planner": lambda: action_planner(envs, episodes),
                "interaction": lambda: interaction(envs),
            }.items():
                result[name] = measure()
                advance()
        return result

    def tables(self, result: ByRole) -> list[Table]:
        return tables.roles(result)

    def figures(self, result: ByRole) -> list[Drawing]:
        caption = "Bars are 95% intervals. On the dashed line the model's estimate is right."
        return [Drawing("Roles", caption, figures.roles(result))]
