"""Builds models and agents from a config, refusing what cannot work before anything runs."""

from dataclasses import replace
from typing import Any

import msgspec

from wmplan.agents.critic import Critic
from wmplan.agents.mpc import Mpc
from wmplan.agents.oracle import Simulator
from wmplan.agents.random import Random
from wmplan.core.errors import BudgetError, InputError, unknown
from wmplan.core.protocols import Agent, Dynamics, Planner, PlanSpace, WorldModel
from wmplan.core.spec import Spec
from wmplan.experiment import registry
from wmplan.experiment.config import Config
from wmplan.experiment.worlds import World

REFERENCES = ("random", "oracle")


def resolve(config: Config) -> Config:
    """Spells out every option, so that a stored run never depends on a later release's defaults."""

    def filled(what: str, chosen: str, given: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        names = dict.fromkeys([chosen, *given])
        return {name: registry.options(what, name, given.get(name, {})) for name in names}

    return msgspec.structs.replace(
        config,
        models=filled("model", config.model.kind, config.models),
        planners=filled("planner", config.agent.planner, config.planners),
    )


def make_model(config: Config, spec: Spec) -> WorldModel:
    kind = config.model.kind
    model = registry.find("model", kind)(spec, **registry.options("model", kind, config.models.get(kind, {})))
    registry.require("model", kind, model, WorldModel)
    return model


def make_critic(config: Config, spec: Spec) -> Critic | None:
    return Critic(spec.obs_size, config.objective.discount) if config.objective.terminal_value else None


def make_planner(config: Config, spec: Spec, name: str) -> Planner:
    factory, options = registry.find("planner", name), planner_options(config, name)
    try:
        planner = factory(_plan_space(config, spec), **options)
    except BudgetError as error:
        raise InputError(
            f"A budget of {config.agent.budget} model steps is too small for {name!r}, which needs at least "
            f"{error.needed * steps_per_rollout(config)} at horizon {config.agent.horizon} with its "
            f"iterations. Raise --budget, agent.budget or train.planner_budget. {_alternatives(config, spec)}"
        ) from None
    except InputError as error:
        raise InputError(
            f"The planner {name!r} cannot be used. {error} {_alternatives(config, spec)}"
        ) from None
    registry.require("planner", name, planner, Planner)
    if planner.rollouts * steps_per_rollout(config) > config.agent.budget:
        raise InputError(
            f"The planner {name!r} would go over the budget of {config.agent.budget} model steps."
        )
    return planner


def planner_options(config: Config, name: str) -> dict[str, Any]:
    return registry.options("planner", name, config.planners.get(name, {}))


def needs_gradient(name: str) -> bool:
    return getattr(registry.find("planner", name), "needs_gradient", False)


def steps_per_rollout(config: Config) -> int:
    return config.agent.horizon * config.objective.particles


def _plan_space(config: Config, spec: Spec) -> PlanSpace:
    rollouts = config.agent.budget // steps_per_rollout(config)
    return PlanSpace(config.agent.horizon, spec.actions.size, rollouts, spec.actions.discrete)


def _alternatives(config: Config, spec: Spec) -> str:
    def works(name: str) -> bool:
        try:
            registry.find("planner", name)(_plan_space(config, spec), **planner_options(config, name))
        except InputError:
            return False
        return True

    return f"Planners that would work: {', '.join(filter(works, registry.BUILT_IN['planner'])) or 'none'}."


def make_mpc(config: Config, spec: Spec, model: Dynamics, name: str, exploration: float = 0.0) -> Mpc:
    planner = make_planner(config, spec, name)
    return Mpc(model, planner, config.objective, spec.actions, make_critic(config, spec), exploration)


def make_agent(config: Config, world: World, model: WorldModel, name: str) -> Agent:
    """`name` is a planner or one of the reference rows."""
    if name == "random":
        return Random(world.spec.actions)
    if name == "oracle":
        if world.task_env is None:
            raise InputError(
                f"'oracle' needs the simulator of a MuJoCo task, and {config.env.id!r} is a Gymnasium env. "
                f"{_alternatives(config, world.spec)} So would 'random'."
            )
        if needs_gradient(config.agent.planner):
            raise InputError(
                f"'oracle' runs the run's own planner, {config.agent.planner!r}, and the simulator has no "
                "gradient. Choose a sampling planner for it, such as --set agent.planner=cem"
            )
        simulator = Simulator(world.task_env, config.env.action_repeat)
        return replace(make_mpc(config, world.spec, simulator, config.agent.planner), sees_state=True)
    if name not in registry.BUILT_IN["planner"] and ":" not in name:
        raise unknown("planner", name, [*registry.BUILT_IN["planner"], *REFERENCES])
    return make_mpc(config, world.spec, model, name)
