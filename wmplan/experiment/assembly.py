"""Builds models and agents from a config, refusing what cannot work before anything runs."""

from dataclasses import replace
from typing import Any

import msgspec

from wmplan import registry
from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.critic import Critic
from wmplan.agents.mpc import Mpc
from wmplan.agents.oracle import Simulator
from wmplan.agents.practice import Practice
from wmplan.agents.q_actor_critic import make_actor_critic
from wmplan.agents.random import Random
from wmplan.config.schema import Config, ModelConfig
from wmplan.core import optional
from wmplan.core.errors import BudgetError, InputError, unknown
from wmplan.core.protocols import Agent, Dynamics, LatentModel, Planner, PlanSpace, WorldModel
from wmplan.core.spec import Spec
from wmplan.core.tables import RawTable
from wmplan.envs.environment import Environment
from wmplan.evaluation.controls.agents import has_guide
from wmplan.experiment import contracts
from wmplan.models.outside.rewarded import Rewarded
from wmplan.planners.policy import Policy

REFERENCES = ("random", "oracle")
_OF_OUTSIDE = ("python", "timeout", "max_batch", "tolerance")


def resolve(config: Config) -> Config:
    """Spells out every option, so that a stored run never depends on a later release's defaults."""
    kind = config.model.kind
    actor = msgspec.structs.replace(config.actor, enabled=has_actor(config))
    options = config.models.get(kind, {})
    models = {} if config.model.outside else {kind: registry.options("model", kind, options)}
    planners = {name: planner_options(config, name) for name in [*_own_planners(config), *config.planners]}
    return msgspec.structs.replace(config, models=models, planners=planners, actor=actor)


def has_actor(config: Config) -> bool:
    """One to train. A model from elsewhere brings its own, if any."""
    return config.actor.enabled or (not config.model.outside and any(map(needs_actor, _own_planners(config))))


def _own_planners(config: Config) -> list[str]:
    return [config.agent.planner, config.train.planner or config.agent.planner]


def check_model_settings(config: Config) -> None:
    """Refuses the settings that have no effect on the kind of model that the run has."""
    model = config.model
    if model.outside:
        if config.goals.enabled and config.objective.reward:
            raise InputError("objective.reward has no effect in goal reaching, which plans with a distance.")
        if config.objective.terminal_value:
            raise InputError("objective.terminal_value is learned in training, and `assess` trains nothing.")
        if model.precision != "float32":
            raise InputError("model.precision has no effect on a model that was trained elsewhere.")
        return
    keys = [f"model.{name}" for name in _OF_OUTSIDE if getattr(model, name) != getattr(ModelConfig(), name)]
    if config.objective.reward:
        keys.append("objective.reward")
    if not config.env.image_size:
        keys.append("env.image_size=0")
    if keys:
        raise InputError(
            f"{keys[0]} applies only to a model that was trained elsewhere, which `wmplan assess` scores. It "
            "has no effect on one that wmplan trains, so leave it out."
        )


def make_model(config: Config, spec: Spec) -> WorldModel:
    if config.model.outside:
        raise InputError(
            "This experiment scores a model that was trained elsewhere. Start it with: "
            "wmplan assess MODEL --env ID"
        )
    check_model_settings(config)
    kind = config.model.kind
    found = registry.find("model", kind)
    if hasattr(found, "predict") and not (hasattr(found, "imagine") or hasattr(found, "loss")):
        raise InputError(
            f"The model {kind!r} lacks imagine and loss, so it cannot be trained. If it was trained "
            f"elsewhere, score it with: wmplan assess {kind} --env {config.env.id}"
        )
    model = found(spec, **registry.options("model", kind, config.models.get(kind, {})))
    registry.require("model", kind, model, WorldModel)
    if config.goals.enabled != hasattr(model, "aim_at_random"):
        raise InputError(
            f"The model {kind!r} does not suit this experiment. The model 'goals' reaches goals, and the "
            "others earn rewards. For goals, use: wmplan run goals --env ID"
        )
    _set_precision(config, model)
    if kind not in registry.BUILT_IN["model"]:
        contracts.check_model(kind, model, config, spec)
    return model


def _set_precision(config: Config, part: object) -> None:
    if config.model.precision != "float32":
        if not (compute_in := optional.compute_in(part)):
            raise InputError(
                f"model.precision must be float32 for {config.model.kind!r}, which has no compute_in. "
                "See docs/extending.md."
            )
        compute_in(config.model.precision)


def make_critic(config: Config, spec: Spec) -> Critic | None:
    if not config.objective.terminal_value:
        return None
    if spec.image:
        raise InputError(
            "objective.terminal_value reads state observations. From pixels, set it to 0; "
            "agent.planner=guided has a terminal value of its own."
        )
    return Critic(spec.obs_size, config.objective.discount)


def make_actor(config: Config, spec: Spec, model: Any) -> ActorCritic | None:
    if not config.actor.enabled:
        return None
    try:
        registry.require("model", config.model.kind, model, LatentModel)
    except InputError as error:
        raise InputError(
            "An actor cannot learn in this model. Use model.kind=latent, rssm, dreamerv3, jepa or tdmpc, "
            f"or an agent without an actor, such as preset=rssm-cem. {error}"
        ) from None
    actor = make_actor_critic(config.actor, model, spec.actions, config.objective.discount)
    _set_precision(config, actor)
    return actor


def make_planner(config: Config, spec: Spec, name: str) -> Planner:
    return registry.find("planner", name)(_plan_space(config, spec), **planner_options(config, name))


def _checked_planner(config: Config, spec: Spec, model: Dynamics, name: str) -> Planner:
    def refusal(reason: str) -> InputError:
        return InputError(f"{reason} {_alternatives(config, spec, model)}")

    if lacking := _lacking(model, name):
        raise refusal(f"The planner {name!r} needs {lacking}, which this model does not have.")
    try:
        planner = make_planner(config, spec, name)
    except BudgetError as error:
        raise refusal(
            f"A budget of {config.agent.budget} model steps is too small for {name!r}, which needs at least "
            f"{error.needed * steps_per_rollout(config)} at horizon {config.agent.horizon} with its "
            "iterations. Raise --budget, agent.budget or train.planner_budget."
        ) from None
    except InputError as error:
        raise refusal(f"The planner {name!r} cannot be used. {error}") from None
    registry.require("planner", name, planner, Planner)
    if planner.rollouts * steps_per_rollout(config) > config.agent.budget:
        raise InputError(
            f"The planner {name!r} would go over the budget of {config.agent.budget} model steps."
        )
    if name not in registry.BUILT_IN["planner"]:
        contracts.check_planner(name, planner, _plan_space(config, spec), needs_actor(name))
    if needs_actor(name) and not has_guide(config, model):
        raise refusal(
            f"{name!r} needs an actor, and this run trained none. Train one with --set actor.enabled=true."
        )
    return planner


def planner_options(config: Config, name: str) -> RawTable:
    return registry.options("planner", name, config.planners.get(name, {}))


def needs_gradient(name: str) -> bool:
    return optional.needs_gradient(registry.find("planner", name))


def needs_actor(name: str) -> bool:
    return optional.needs_actor(registry.find("planner", name))


def steps_per_rollout(config: Config) -> int:
    return config.agent.horizon * config.objective.particles


def _plan_space(config: Config, spec: Spec) -> PlanSpace:
    rollouts = config.agent.budget // steps_per_rollout(config)
    return PlanSpace(config.agent.horizon, spec.actions.size, rollouts, spec.actions.discrete)


def _lacking(model: Dynamics, name: str) -> str | None:
    """What the planner needs and the model cannot give."""
    if needs_gradient(name) and "gradient" in optional.lacks(model):
        return "a gradient"
    return "an actor" if needs_actor(name) and "actor" in optional.lacks(model) else None


def _alternatives(config: Config, spec: Spec, model: Dynamics) -> str:
    def works(name: str) -> bool:
        try:
            make_planner(config, spec, name)
        except InputError:
            return False
        return not _lacking(model, name) and (has_guide(config, model) or not needs_actor(name))

    return f"Planners that would work: {', '.join(filter(works, registry.BUILT_IN['planner'])) or 'none'}."


def make_mpc(config: Config, spec: Spec, model: Dynamics, name: str) -> Mpc:
    planner = _checked_planner(config, spec, model, name)
    sample = isinstance(planner, Policy) and planner.sample
    mpc = Mpc(model, planner, config.objective, spec.actions, sample_beliefs=sample)
    weight = config.objective.actor_value
    if guide := optional.guide(model):
        if weight and "value" in optional.lacks(model):
            raise InputError("objective.actor_value weighs the model's 'value', and it returns none.")
        weight = float("value" not in optional.lacks(model)) if weight is msgspec.UNSET else weight
        objective = msgspec.structs.replace(config.objective, terminal_value=weight)
        return replace(mpc, objective=objective, guide=guide)
    if not (weight or needs_actor(name)):
        return replace(mpc, critic=make_critic(config, spec))
    if not config.actor.enabled:
        raise InputError("objective.actor_value needs an actor, and this run has none. Set it to 0.")
    weight = 1.0 if weight is msgspec.UNSET else weight
    objective = msgspec.structs.replace(config.objective, terminal_value=weight)
    return replace(mpc, objective=objective, guide=make_actor(config, spec, model))


def make_collector(config: Config, spec: Spec, model: Dynamics) -> Agent:
    """The agent that gathers training data: it explores, and may plan less."""
    train = config.train
    budget = min(train.planner_budget or config.agent.budget, config.agent.budget)
    agent = msgspec.structs.replace(config.agent, budget=budget)
    planners = config.planners | {"policy": {"sample": True}}
    collecting = msgspec.structs.replace(config, agent=agent, planners=planners)
    mpc = make_mpc(collecting, spec, model, train.planner or config.agent.planner)
    mpc = replace(mpc, exploration=train.exploration, detours=train.detours)
    return Practice(mpc) if config.goals.enabled else mpc


def make_agent(config: Config, environment: Environment, model: WorldModel, name: str) -> Agent:
    """`name` is a planner or one of the reference rows."""
    if name == "random":
        return Random(environment.spec.actions)
    if name == "oracle":
        return _make_oracle(config, environment, model)
    if name not in registry.BUILT_IN["planner"] and ":" not in name:
        raise unknown("planner", name, [*registry.BUILT_IN["planner"], *REFERENCES])
    require_reward(model)
    return make_mpc(config, environment.spec, model, name)


def _make_oracle(config: Config, environment: Environment, model: Dynamics) -> Mpc:
    """The run's own agent, with the simulator in the place of its model."""
    planner = config.agent.planner
    if config.goals.enabled:
        raise InputError("'oracle' plans for a task's reward, and goal reaching has none.")
    if environment.task_env is None:
        raise InputError(
            f"'oracle' needs the simulator of a MuJoCo task, and {config.env.id!r} is a Gymnasium env. "
            f"{_alternatives(config, environment.spec, model)} So would 'random'."
        )
    if needs_actor(planner) or needs_gradient(planner):
        reason = "and the simulator has no gradient"
        if needs_actor(planner):
            reason = "whose actor reads the learned model's beliefs"
        raise InputError(
            f"'oracle' runs the run's own planner, {planner!r}, {reason}. Choose a sampling planner for it, "
            "such as --set agent.planner=cem"
        )
    if config.objective.actor_value:
        raise InputError("'oracle' has no beliefs for the critic to value. Add --set objective.actor_value=0")
    simulator: Dynamics = Simulator(environment.task_env, config.env.action_repeat)
    if reward := optional.objective_reward(model):
        if environment.spec.image:
            raise InputError("'oracle' draws no images while it plans, so objective.reward cannot score it.")
        simulator = Rewarded(simulator, reward)
    mpc = make_mpc(config, environment.spec, model, planner)
    return replace(mpc, model=simulator, sees_state=True, guide=None, objective=config.objective)


def require_reward(model: Dynamics) -> None:
    if "reward" in optional.lacks(model):
        raise InputError(
            "The model predicts no reward, so no planner can use it. "
            "Add --set objective.reward=module:function"
        )
