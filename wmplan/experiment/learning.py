"""Builds what a run learns with, from its config."""

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.objective import Objective
from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.errors import InputError
from wmplan.core.protocols import WorldModel
from wmplan.core.spec import Spec
from wmplan.experiment.assembly import make_actor, make_critic
from wmplan.training.imagination import Imagination
from wmplan.training.learner import Learner
from wmplan.training.q_learning import QLearning


def make_learner(config: Config, spec: Spec, model: WorldModel) -> Learner:
    train = config.train
    critic = make_critic(config, spec)
    actor_loss = _actor_loss(make_actor(config, spec, model), config.objective)
    if optional.frozen_encoder(model) and (critic or is_interleaved(config)):
        raise InputError(
            f"Replay holds no observations for {config.model.kind!r}, which has a frozen encoder. "
            "Set train.interleaved=false and objective.terminal_value=0."
        )
    return Learner(
        model, critic, train.learning_rate, train.average_over, actor_loss, train.optimiser, train.warm_up
    )


def _actor_loss(actor: ActorCritic | None, objective: Objective) -> Imagination | QLearning | None:
    if isinstance(actor, QActorCritic):
        return QLearning(actor, objective)
    return Imagination(actor, objective) if actor else None


def is_interleaved(config: Config) -> bool:
    """A dataset has no steps to take. Stored runs may have options for rounds, and go on in rounds."""
    train = config.train
    return train.interleaved and not (config.data.source or train.for_rounds)
