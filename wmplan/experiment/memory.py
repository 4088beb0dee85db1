"""Refuses a config that cannot fit in memory, from shapes alone.

Each estimate is a lower bound, so what is refused could not have run. What passes may still run out.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import psutil

from wmplan.config.schema import Config
from wmplan.core import hardware, optional, progress
from wmplan.core.errors import InputError
from wmplan.core.protocols import WorldModel
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.data.replay import replay_spec, row_bytes
from wmplan.experiment import assembly, learning
from wmplan.training.collector import UPDATES_PER_CALL
from wmplan.training.learner import as_params, initial_weights

LARGEST_NODE = 2e12  # bytes; stands in for a cluster node's memory when the config names none


class Need(NamedTuple):
    size: int  # bytes
    what: str
    remedy: str


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _needs(config: Config, spec: Spec, model: WorldModel, row: int) -> tuple[int, list[Need]]:
    """The bytes of replay, and what an update works with. `row` is the bytes of one row of replay."""
    train = config.train
    actor = config.actor
    make = partial(initial_weights, model, None, actor=assembly.make_actor(config, spec, model))
    weights = jax.eval_shape(make, jax.random.key(0))
    belief = _bytes(jax.eval_shape(model.initial, as_params(weights, Moments.empty(spec.obs_size).scales())))
    rows = train.batch * train.window
    imagined = actor.enabled * actor.horizon * min(actor.starts or rows, rows)
    replay = train.capacity * row
    if learning.is_interleaved(config) and optional.loss_from(model):
        replay += belief * min(train.capacity, train.env_steps // config.env.action_repeat)
    return replay, [
        # With their average, their gradient and the optimiser's two moments.
        Need(5 * _bytes(weights), "the weights", f"Lower the sizes in models.{config.model.kind} or actor."),
        Need(
            rows * UPDATES_PER_CALL * row + 4 * (rows + imagined) * belief,
            "a batch and its gradient",
            "Lower train.batch, train.window or actor.horizon.",
        ),
    ]


def check(config: Config, spec: Spec, seeds: int = 1, total: float | None = None, quiet: bool = True) -> int:
    """Returns the bytes that `seeds` runs in one process need at least.

    `total` is the memory of another machine, whose accelerator is unknown.
    """
    host, device = (total, None) if total else (psutil.virtual_memory().total, hardware.device_bytes())
    model = assembly.make_model(config, spec)
    row = row_bytes(replay_spec(spec, model))
    replay, needs = _needs(config, spec, model, row)
    replay *= seeds
    if 3 * replay > host:  # saving a checkpoint copies it twice
        raise InputError(
            f"Replay would take {replay / 1e9:.1f} GB, over a third of the machine's {host / 1e9:.1f} GB of "
            "memory. Lower train.replay_rows."
        )
    working = seeds * sum(need.size for need in needs)
    room = device * min(seeds, jax.local_device_count()) if device else host - replay
    if working > room:
        largest = max(needs)
        raise InputError(
            f"Training would take at least {working / 1e9:,.1f} GB of memory, most of it for {largest.what}, "
            f"and there is room for {room / 1e9:.1f} GB. {largest.remedy}"
        )
    if (largest_replay := config.train.capacity * row) > 1e9:
        progress.notice(f"Replay may take up to {largest_replay / 1e9:.1f} GB.", quiet)
    return replay + (0 if device else working)
