"""What a round of training reports: its row of metrics.jsonl, or where the first NaN came from."""

from typing import NotRequired, TypedDict

import jax
import numpy as np
from jax.typing import ArrayLike

from wmplan.core.errors import RunError
from wmplan.core.protocols import Weights
from wmplan.training.collector import Counts, Played

Terms = dict[str, ArrayLike]  # of the loss, by name: a value for each update of one call


class RoundMetrics(TypedDict):
    """The counts are totals since the start of the run."""

    env_steps: int
    agent_steps: int
    updates: int
    episodes: int
    diverged_episodes: int
    train_return: float | None  # mean over the round's finished episodes; None if none finished
    loss: dict[str, float]  # mean of each term over the round's updates; empty before the first
    multiplier: NotRequired[float]  # only under a cost budget


def round_metrics(counts: Counts, played: Played, losses: list[Terms]) -> RoundMetrics:
    whole = [episode for episode in played.ended if episode.rows.done[-1] and not episode.diverged]
    returns = [episode.rows.reward.sum(dtype=np.float64) for episode in whole]
    return RoundMetrics(
        env_steps=counts.env_steps,
        agent_steps=counts.agent_steps,
        updates=counts.updates,
        episodes=counts.episodes,
        diverged_episodes=counts.diverged_episodes,
        train_return=float(np.mean(returns)) if returns else None,
        loss=jax.tree.map(lambda *calls: float(np.mean(calls)), *losses) if losses else {},
    )


def check_losses(terms: Terms, updates: int) -> None:
    """Names the terms that went wrong first: one update later, all of them are NaN."""
    finite = {name: np.isfinite(values) for name, values in jax.device_get(terms).items()}
    if bad := {name: int(flags.argmin()) for name, flags in finite.items() if not flags.all()}:
        first = min(bad.values())
        names = ", ".join(name for name in bad if bad[name] == first)
        raise _not_finite(f"loss ({names})", updates + first + 1)


def check_weights(weights: Weights, updates: int) -> None:
    """No loss has seen the weights that the last update made."""
    if not all(np.isfinite(leaf).all() for leaf in jax.device_get(jax.tree.leaves(weights))):
        raise _not_finite("gradient of the loss", updates)


def _not_finite(what: str, update: int) -> RunError:
    return RunError(
        f"The {what} became NaN or infinite at update {update}. Saved checkpoints are intact. "
        "A lower train.learning_rate may help."
    )
