"""The result of the axis `roles`."""

from typing import Literal, TypedDict, final

from wmplan.metrics.intervals import Interval

Headline = Literal["success", "return"]  # the figure that policies are compared by

# A rate is None if the env does not report it.
PolicyFigures = TypedDict(
    "PolicyFigures",
    {
        "episodes": int,
        "success": Interval | None,
        "collision": Interval | None,
        "safe_success": Interval | None,
        "return": Interval | None,
    },
)


class DataEnginePoint(TypedDict):
    """Real performance of policies that were cloned from each source of trajectories."""

    trajectories: int  # from each source, so "both" has twice as many
    imagined: PolicyFigures
    real: PolicyFigures
    both: PolicyFigures
    imagined_less_real: Interval  # paired, in the headline figure


class DataEngine(TypedDict):
    figure: Headline
    points: list[DataEnginePoint]


class EvaluatedPolicy(TypedDict):
    name: str
    real: PolicyFigures
    imagined: PolicyFigures


class ClassifierAccuracy(TypedDict):
    kind: str  # the name of the success classifier
    episodes: int
    accuracy: Interval
    on_successes: Interval | None  # None without such episodes
    on_failures: Interval | None


class EvaluatorIntervals(TypedDict):
    pearson: Interval | None  # over policies, between the real and the imagined headline figure
    spearman: Interval | None
    optimism: Interval  # imagined less real


class PairOrder(TypedDict):
    """Of the pairs of policies whose real difference in the figure is established."""

    established: int
    agreed: int  # the model's means have the same order
    reversed: list[tuple[str, str]]  # the really better policy first


class PolicyEvaluator(TypedDict):
    figure: Headline
    pearson: float | None  # these three are the means of `intervals`
    spearman: float | None
    optimism: float
    intervals: EvaluatorIntervals
    in_the_middle: int | None  # the number of policies with a real success of 20% to 80%
    judge: ClassifierAccuracy | None  # None without a success classifier
    policies: list[EvaluatedPolicy]
    pairs: PairOrder | None


class ActionPlanner(TypedDict):
    figure: Headline
    open_loop: PolicyFigures  # replays the actions of a whole imagined episode
    closed_loop: PolicyFigures  # replans at every step
    whole_plans: PolicyFigures  # replans when a plan is used up
    open_less_closed: Interval  # paired, in the headline figure


class ActionConsistency(TypedDict):
    """R² of an inverse dynamics model that was fitted to real episodes."""

    imagined: float
    real: float


class Controllability(TypedDict):
    horizon: int  # in agent steps
    share: Interval  # of the last observation's variance that actions explain
    reach: Interval  # how far actions move that observation, in standard deviations


class Stability(TypedDict):
    horizon: int  # in agent steps
    stable: Interval  # the share of imagined rollouts that stay in range


class Interaction(TypedDict):
    action_consistency: ActionConsistency
    controllability: Controllability
    stability: Stability


@final
class RankedPolicies(TypedDict):
    """The result with roles.policies."""

    policy_evaluator: PolicyEvaluator
    warnings: list[str]


@final
class RoleScores(TypedDict):
    data_engine: DataEngine
    policy_evaluator: PolicyEvaluator
    action_planner: ActionPlanner
    interaction: Interaction
