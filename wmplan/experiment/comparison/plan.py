"""What a comparison will play: its rows and the points of its sweeps."""

import math
from itertools import product
from typing import NamedTuple

from wmplan import registry
from wmplan.config.loading import with_overrides
from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.errors import InputError
from wmplan.evaluation.comparison.results import PlannerSetting
from wmplan.evaluation.controls.agents import has_guide
from wmplan.experiment import assembly, checks
from wmplan.experiment.comparison.contenders import Contender, with_plans

MAX_SWEEP_POINTS = 500


class Row(NamedTuple):
    """A planner or a reference on one model. A sweep's point has the name of the row that it varies."""

    name: str
    model: Contender
    planner: str
    config: Config

    @classmethod
    def of(cls, model: Contender, planner: str, name: str = "") -> "Row":
        return cls(name or planner, model, planner, model.config)

    @property
    def setting(self) -> PlannerSetting:
        agent = self.config.agent
        return {"planner": self.planner, "budget": agent.budget, "horizon": agent.horizon}

    @property
    def agent_key(self) -> str:
        """The same for rows that differ only in their weights."""
        return repr((self.model.source, self.setting, self.config.objective.budget))

    @property
    def key(self) -> str:
        """A sweep's point at its row's own settings has the key of that row, and is not played again."""
        return self.name + self.agent_key

    @property
    def is_reference(self) -> bool:
        return self.planner in assembly.REFERENCES

    @property
    def is_own_planner(self) -> bool:
        return self.planner == self.config.agent.planner

    @property
    def searches(self) -> bool:
        return self.planner not in ("random", "policy")


class Sweeps(NamedTuple):
    """The values as the user gave them."""

    horizons: list[str]
    budgets: list[str]
    cost_budgets: list[str]
    plans: int | None


class Plan(NamedTuple):
    models: list[Contender]
    main: Contender  # the first model, at its last checkpoint; the references take its settings
    table: list[Row]
    sweep: list[Row]
    cost_sweep: list[Row]
    policies: dict[str, str]  # the `module:object` of each name
    plans: int | None  # scored for a decision, if that is fixed

    @property
    def is_long(self) -> bool:
        """Whether a progress bar for each row would flood the terminal."""
        return bool(self.sweep) or self.main.is_checkpoint

    def planner_rows(self, model: Contender) -> list[Row]:
        return [row for row in self.table if row.model is model and not row.is_reference]

    def lead_row(self, model: Contender) -> Row | None:
        """The row of the model's own planner, or else of its first."""
        return max(self.planner_rows(model), key=lambda row: row.is_own_planner, default=None)


def make_plan(models: list[Contender], planners: list[str], policies: dict[str, str], sweeps: Sweeps) -> Plan:
    main = [model for model in models if model.source == models[0].source][-1]
    table = _table(models, main, planners, bool(policies))
    names = [*(row.name for row in table), *policies]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two rows of the comparison would be named {name!r}. Rename or leave out one.")
    sweep = _sweep(table, {"agent.horizon": sweeps.horizons, "agent.budget": sweeps.budgets}, sweeps.plans)
    cost_sweep = _sweep(table, {"objective.cost_budget": sweeps.cost_budgets})
    plan = Plan(models, main, table, sweep, cost_sweep, policies, sweeps.plans)
    _check_agents(plan)
    checks.check_env_has_cost(cost_sweep[0].config if cost_sweep else main.config, main.environment)
    return plan


def _can_plan(model: Contender) -> bool:
    return "reward" not in optional.lacks(model.runs[0].model)


def _table(models: list[Contender], main: Contender, names: list[str], has_policies: bool) -> list[Row]:
    """Of several models, each has its own planner unless `names` has any, and the references play once."""
    if len(models) == 1:
        return [Row.of(main, name) for name in names or _default_names(main, has_policies)]
    planners = [name for name in names if name not in assembly.REFERENCES]
    rows = [
        Row.of(model, planner, f"{model.name}, {planner}" if len(planners) > 1 else model.name)
        for model in filter(_can_plan, models)
        for planner in planners or [model.config.agent.planner]
    ]
    references = [Row.of(main, name) for name in names if name in assembly.REFERENCES]
    return (rows + references) or [Row.of(main, "random")]


def _default_names(model: Contender, has_policies: bool) -> list[str]:
    """Every built-in planner and reference row that can work here, and the run's own planner."""
    config = model.config
    own = config.agent.planner
    if not _can_plan(model):
        return ["random"]
    if has_policies:  # they are the question, and every further row widens the intervals
        return [own, "random"]
    is_discrete = model.environment.spec.actions.discrete
    has_gradient = not is_discrete and "gradient" not in optional.lacks(model.runs[0].model)
    names = [
        name
        for name in registry.BUILT_IN["planner"]
        if (has_gradient or not assembly.needs_gradient(name))
        and (has_guide(config, model.runs[0].model) or not assembly.needs_actor(name))
    ]
    references = ["random", "oracle"] if _has_oracle(model) else ["random"]
    return list(dict.fromkeys([*names, own, *references]))


def _has_oracle(model: Contender) -> bool:
    own = model.config.agent.planner
    if model.config.objective.reward and model.environment.spec.image:
        return False  # the simulator has no image to compute that reward from
    suits_simulator = not (assembly.needs_gradient(own) or assembly.needs_actor(own))
    return bool(model.environment.task_env) and suits_simulator and not model.config.objective.actor_value


def _sweep(table: list[Row], values: dict[str, list[str]], plans: int | None = None) -> list[Row]:
    """A point for each row that searches and each combination of the `values`, which are by config key."""
    axes = {key: [f"{key}={value}" for value in given] for key, given in values.items() if given}
    if not axes:
        return []
    rows = [row for row in table if row.searches]
    if not rows:
        raise InputError(
            "--horizons, --budgets and --cost-budgets vary a search, and 'random' and 'policy' do not "
            "search. Name a planner that does, such as --planners cem"
        )
    if (count := len(rows) * math.prod(map(len, axes.values()))) > MAX_SWEEP_POINTS:
        sizes = " x ".join(f"{len(axis)} of {key}" for key, axis in axes.items())
        raise InputError(
            f"The sweep has {count} points, from {len(rows)} rows x {sizes}; the limit is {MAX_SWEEP_POINTS}."
        )
    return [
        row._replace(config=with_plans(with_overrides(row.config, overrides), plans))
        for row, overrides in product(rows, product(*axes.values()))
    ]


def _check_agents(plan: Plan) -> None:
    """Every agent is built before any plays, so that a bad one is refused at once."""
    for row in {row.agent_key: row for row in plan.table + plan.sweep}.values():
        try:
            assembly.make_agent(row.config, row.model.environment, row.model.runs[0].model, row.planner)
        except InputError as error:
            if plan.plans and "model steps" in str(error):
                raise InputError(
                    f"{error} Here --plans {plan.plans} sets the budget, so raise that."
                ) from None
            raise
