"""Small fixed inputs for three DreamerV3 updates, on which the published code was run as well."""

import zlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wmplan.config.loading import load_config
from wmplan.core.episode import Batch
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.moments import Moments
from wmplan.experiment import assembly, learning
from wmplan.models.state_space import Belief
from wmplan.runs.checkpoints import named_leaves

UPDATES, BATCH, WINDOW, DETER, LATENTS, CLASSES = 3, 3, 6, 16, 5, 4
SPECS = {
    "continuous": Spec((Field((), 7),), Actions(2), 100),
    "discrete": Spec((Field((), 7),), Actions(3, discrete=True), 100),
    "pixels": Spec((Field((), 7),), Actions(2), 100).of_images((48, 48, 3)),
}
SMALL = {
    "models.dreamerv3": {"deter": DETER, "hidden": 12, "head_hidden": 10, "latents": LATENTS},
    "actor": {"hidden": 10, "horizon": 4},
    "train": {"learning_rate": 1e-3, "warm_up": 1},
}


def numbers(name, *shape):
    """The legacy generator, whose stream NumPy has frozen."""
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)


def fixed_normal(key, shape):
    """Every row and step gets the same noise, so the order in which a program draws does not matter."""
    return jnp.broadcast_to(2 * numbers("normal", shape[-1]), shape)


def fixed_choice(key, logits):
    return (logits + numbers("choice", logits.shape[-1])).argmax(-1)


def fixed_uniform(key, shape):
    return jnp.broadcast_to(jax.scipy.stats.norm.cdf(numbers("uniform", shape[-1])), shape)


class Problem(NamedTuple):
    learner: Any
    state: Any
    scales: Any
    starts: Belief
    batches: Batch


def _weight(path, like):
    name = jax.tree_util.keystr(path, simple=True, separator="-")
    drawn = numbers(name, *like.shape)
    if like.shape == (255,):  # as after training, the far bins are unlikely
        return drawn - np.abs(np.arange(255, dtype=np.float32) - 135) / 2
    if name.endswith("kernel"):  # small output weights make the clipping bind
        return drawn / np.float32(
            np.prod(like.shape[:-1]) ** 0.5 * (30 if name == "actor-out-kernel" else 0.7)
        )
    return name.endswith("scale") + drawn / 10


def problem(case):
    """The windows hold a reset, a termination and a time limit."""
    spec = SPECS[case]
    for_images = {"models.dreamerv3.cnn_depth": 2} if spec.image else {}
    config = assembly.resolve(load_config("dreamerv3", SMALL | for_images))
    learner = learning.make_learner(config, spec, assembly.make_model(config, spec))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), learner.init.eval_shape(jax.random.key(0)))
    weights = jax.tree.map_with_path(_weight, state.weights)
    running = state.running._replace(slow_value=weights["value"], return_range=np.float32([-1, 2]))
    shape = UPDATES, BATCH, WINDOW
    first, continues = np.zeros(shape, bool), np.ones(shape, np.float32)
    first[:, 0, 3] = first[:, 1, 2] = first[0, 2, 0] = True
    continues[:, 0, 2] = 0
    obs, action = 3 * numbers("obs", *shape, spec.obs_size), numbers("action", *shape, spec.actions.size)
    if spec.image:
        obs = (128 + 20 * obs).clip(0, 255).astype(np.uint8)
    action = np.eye(3, dtype=np.float32)[action.argmax(-1)] if spec.actions.discrete else action.clip(-1, 1)
    reward = 5 * numbers("reward", *shape) * ~first
    stoch = np.eye(CLASSES, dtype=np.float32)[numbers("stoch", UPDATES, BATCH, LATENTS, CLASSES).argmax(-1)]
    return Problem(
        learner,
        state._replace(weights=weights, average=weights, running=running),
        Moments.empty(spec.obs_size).scales(),
        Belief(np.tanh(numbers("deter", UPDATES, BATCH, DETER)), stoch.reshape(UPDATES, BATCH, -1)),
        Batch(obs, action, reward, 0 * reward, np.nan * reward, continues, first),
    )


def digest(tree):
    """For each network: the norm of its arrays, and their product with a random direction."""
    sums = {}
    for name, leaf in named_leaves(tree).items():
        network, leaf = name.removeprefix("model-").partition("-")[0], np.asarray(leaf, np.float64)
        along = (leaf * numbers(f"direction {name}", *leaf.shape)).sum()
        sums[network] = sums.get(network, 0) + np.array([(leaf**2).sum(), along])
    return {name: [squares**0.5, along] for name, (squares, along) in sums.items() if name != "collision"}
