"""What a comparison will play: its rows and the points of its sweeps."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from wmplan import registry
from wmplan.config.loading import with_overrides
from wmplan.core import optional
from wmplan.core.errors import InputError
from wmplan.experiment import assembly
from wmplan.experiment.comparison.contenders import Contender, with_plans
from wmplan.experiment.comparison.scorer import Entry

MAX_SWEEP_POINTS = 500


class Row(NamedTuple):
    name: str  # a sweep's point has that of the row that it varies
    model: Contender
    entry: Entry

    @property
    def key(self) -> tuple[str, str]:
        """Tells apart the rows and points of a comparison."""
        return self.name, self.entry.key

    @property
    def is_reference(self) -> bool:
        return self.entry.name in assembly.REFERENCES

    @property
    def searches(self) -> bool:
        return self.entry.name not in ("random", "policy")

    def with_overrides(self, overrides: dict[str, str] | list[str]) -> "Row":
        return self._replace(entry=Entry(self.entry.name, with_overrides(self.entry.config, overrides)))


class Sweeps(NamedTuple):
    """The values as the user gave them."""

    horizons: list[str]
    budgets: list[str]
    cost_budgets: list[str]
    plans: int | None


@dataclass(frozen=True)
class Plan:
    models: list[Contender]
    table: list[Row]
    sweep: list[Row]
    cost_sweep: list[Row]
    plans: int | None  # scored for a decision, if that is fixed

    @property
    def main(self) -> Contender:
        return _main(self.models)

    @property
    def rows(self) -> list[Row]:
        return [*self.table, *self.sweep, *self.cost_sweep]

    @property
    def is_long(self) -> bool:
        """Whether a progress bar for each row would flood the terminal."""
        return bool(self.sweep) or self.main.is_checkpoint

    def lead_row(self, model: Contender) -> Row | None:
        """The row of the model's own planner, or else of its first."""
        rows = [row for row in self.table if row.model is model and not row.is_reference]
        return min(rows, key=lambda row: row.entry.name != row.entry.config.agent.planner, default=None)


def make_plan(models: list[Contender], planners: list[str], policies: list[str], sweeps: Sweeps) -> Plan:
    table = _table(models, planners, bool(policies))
    names = [*(row.name for row in table), *policies]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two rows of the comparison would be named {name!r}. Rename or leave out one.")
    plan = Plan(models, table, _sweep(table, sweeps), _cost_sweep(table, sweeps.cost_budgets), sweeps.plans)
    _check_agents(plan)
    return plan


def _main(models: list[Contender]) -> Contender:
    """The first model, at its last checkpoint. The reference rows take its settings."""
    return [model for model in models if model.source == models[0].source][-1]


def _can_plan(model: Contender) -> bool:
    return "reward" not in optional.lacks(model.runs[0].model)


def _table(models: list[Contender], names: list[str], has_policies: bool) -> list[Row]:
    """Of several models, each has its own planner unless `names` has any, and the references play once."""
    main = _main(models)
    if len(models) == 1:
        names = names or _default_names(main, has_policies)
        return [Row(name, main, Entry(name, main.runs[0].config)) for name in names]
    planners = [name for name in names if name not in assembly.REFERENCES]
    rows = []
    for model in filter(_can_plan, models):
        config = model.runs[0].config
        for planner in planners or [config.agent.planner]:
            rows.append(Row(model.name + f", {planner}" * (len(planners) > 1), model, Entry(planner, config)))
    references = [name for name in names if name in assembly.REFERENCES] or ["random"] * (not rows)
    return rows + [Row(name, main, Entry(name, main.runs[0].config)) for name in references]


def _default_names(model: Contender, has_policies: bool) -> list[str]:
    """Every built-in planner and reference row that can work here, and the run's own planner."""
    config, environment = model.runs[0].config, model.environment
    own = config.agent.planner
    if not _can_plan(model):
        return ["random"]
    if has_policies:  # they are the question, and every further row widens the intervals
        return [own, "random"]
    has_gradient = not (environment.spec.actions.discrete or config.model.outside)
    names = [
        name
        for name in registry.BUILT_IN["planner"]
        if (has_gradient or not assembly.needs_gradient(name))
        and (config.actor.enabled or not assembly.needs_actor(name))
    ]
    has_oracle = environment.task_env and not (assembly.needs_gradient(own) or assembly.needs_actor(own))
    if config.objective.reward and environment.spec.image:  # the simulator has no image to give that reward
        has_oracle = False
    return list(dict.fromkeys([*names, own, "random", *["oracle"] * bool(has_oracle)]))


def _sweep(table: list[Row], sweeps: Sweeps) -> list[Row]:
    if not sweeps.budgets and not sweeps.horizons:
        return []
    rows = [row for row in table if row.searches]
    if not rows:
        raise InputError(
            "--horizons and --budgets vary a search, and 'random' and 'policy' do not search. "
            "Name a planner that does, such as --planners cem"
        )
    horizons = [{"agent.horizon": horizon} for horizon in sweeps.horizons] or [{}]
    budgets = [{"agent.budget": budget} for budget in sweeps.budgets] or [{}]
    if (count := len(rows) * len(horizons) * len(budgets)) > MAX_SWEEP_POINTS:
        raise InputError(
            f"The sweep has {count} points, from {len(rows)} rows x {len(horizons)} horizons x "
            f"{len(budgets)} budgets; the limit is {MAX_SWEEP_POINTS}."
        )
    points = [
        row.with_overrides(horizon | budget) for row, horizon, budget in product(rows, horizons, budgets)
    ]
    return [
        point._replace(entry=Entry(point.entry.name, with_plans(point.entry.config, sweeps.plans)))
        for point in points
    ]


def _cost_sweep(table: list[Row], cost_budgets: list[str]) -> list[Row]:
    if not cost_budgets:
        return []
    rows = [row for row in table if row.searches]
    if not 0 < (count := len(rows) * len(cost_budgets)) <= MAX_SWEEP_POINTS:
        raise InputError(
            f"The sweep of cost budgets has {count} points, and may have 1 to {MAX_SWEEP_POINTS}. "
            "'random' and 'policy' do not plan, so they have none."
        )
    return [
        row.with_overrides([f"objective.cost_budget={budget}"]) for row, budget in product(rows, cost_budgets)
    ]


def _check_agents(plan: Plan) -> None:
    """Every agent is built before any plays, so that a bad one is refused at once."""
    distinct = {(row.model.source, row.entry.key): row for row in plan.table + plan.sweep}
    for _, model, entry in distinct.values():
        try:
            assembly.make_agent(entry.config, model.environment, model.runs[0].model, entry.name)
        except InputError as error:
            if plan.plans and "model steps" in str(error):
                raise InputError(
                    f"{error} Here --plans {plan.plans} sets the budget, so raise that."
                ) from None
            raise
