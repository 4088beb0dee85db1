"""The axis `roles`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta

from wmplan.core import progress
from wmplan.evaluation.axis import Axis, Context, Drawing, NotApplicable, Table
from wmplan.evaluation.comparison.policies import policy_names
from wmplan.evaluation.roles import report
from wmplan.evaluation.roles.engine import data_engine
from wmplan.evaluation.roles.envs import RoleEnvs
from wmplan.evaluation.roles.evaluator import (
    graded_policies,
    learn_classifier,
    policy_evaluator,
    validation_episodes,
)
from wmplan.evaluation.roles.interaction import interaction
from wmplan.evaluation.roles.planning import action_planner
from wmplan.evaluation.roles.results import RankedPolicies, RoleScores
from wmplan.rollout.outside_policy import OutsidePolicy

Sizes = Annotated[tuple[Annotated[int, Meta(ge=1, le=5000)], ...], Meta(min_length=1, max_length=16)]
Result = RoleScores | RankedPolicies | NotApplicable


@dataclass(frozen=True)
class Roles(Axis[Result]):
    """The model as a data engine, a policy evaluator and an action planner."""

    trajectories: Sizes = (10, 30, 100)  # the sizes of the data engine's training sets
    updates: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_000  # of each small network
    # The user's own, as [name=]module:object. With any, only the policy evaluator is scored.
    policies: str | tuple[str, ...] = ()

    name: ClassVar[str] = "roles"
    numbers: ClassVar[tuple[str, ...]] = tuple(
        f"policy_evaluator.{score}" for score in ("pearson", "spearman", "optimism")
    )

    def score(self, context: Context) -> Result:
        if not context.environment.has_env:
            return {"not_applicable": "it needs an env"}
        if names := policy_names(self.policies):
            return self._rank(context, names)
        if not context.can_plan:
            return {
                "not_applicable": "the model has no reward to plan with. It can still rank roles.policies"
            }
        envs = RoleEnvs(context, self.updates)
        with progress.bar("Roles", 5, context.quiet) as advance:
            real = envs.demonstrations(max(self.trajectories), imagined=False)
            policies, validation = graded_policies(envs, real)
            if not envs.classifier:
                envs.use_classifier(learn_classifier(envs, validation))
            advance()
            engine = data_engine(envs, real, self.trajectories, context.episodes)
            advance()
            evaluator = policy_evaluator(envs, policies, context.episodes)
            advance()
            planner = action_planner(envs, context.episodes)
            advance()
            response = interaction(envs)
            advance()
        return RoleScores(
            data_engine=engine, policy_evaluator=evaluator, action_planner=planner, interaction=response
        )

    def _rank(self, context: Context, names: dict[str, str]) -> RankedPolicies | NotApplicable:
        assert context.envs
        policies = {name: OutsidePolicy(source, context.envs) for name, source in names.items()}
        envs = RoleEnvs(context, self.updates)
        with progress.bar("Ranking policies", 2, context.quiet) as advance:
            if not envs.classifier:
                envs.use_classifier(learn_classifier(envs, validation_episodes(envs, policies)))
            if not (envs.classifier or context.can_plan):
                return {"not_applicable": "the model has no reward and the env no success to rank by"}
            advance()
            evaluator = policy_evaluator(envs, policies, context.episodes)
            advance()
        warnings = [text for policy in policies.values() for text in policy.warnings()]
        if envs.repeat > 1:
            warnings.append(f"In the model and in the env, each action is held for {envs.repeat} env steps.")
        if context.config.objective.reward:
            warnings.append(
                "The imagined return is by objective.reward, and the real one by the env's reward."
            )
        return RankedPolicies(policy_evaluator=evaluator, warnings=warnings)

    def tables(self, result: Result) -> list[Table]:
        if "not_applicable" in result:
            return [Table("Roles", [], [], f"Not applicable, since {result['not_applicable']}.")]
        return report.tables(result)

    def figures(self, result: Result) -> list[Drawing]:
        if "not_applicable" in result:
            return []
        caption = "Bars are 95% intervals. On the dashed line the model's estimate is right."
        return [Drawing("Roles", caption, report.engine_and_evaluator(result))]
