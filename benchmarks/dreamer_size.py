"""How fast DreamerV3's world model fits one run's replay, by size and learning rate.

Usage: python benchmarks/dreamer_size.py RUN PRESET LEARNING_RATE UPDATES
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wmplan.config.loading import load_config
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params
from wmplan.core.spec import Spec
from wmplan.data.replay import Replay
from wmplan.experiment import assembly
from wmplan.experiment.stored import open_run
from wmplan.training.learner import Learner, as_params

BATCH, WINDOW = 8, 16  # an eighth of the published rows, which a CPU can afford at the 12M size
PER_CALL, REPORT_EVERY, HELD_OUT_WINDOWS = 20, 500, 128


def replay_of(rows: Batch, spec: Spec, part: slice) -> Replay:
    replay = Replay(spec, len(rows.first))
    replay.add(Batch._make(column[part] for column in rows))
    return replay


def fit(run: str, preset: str, learning_rate: float, updates: int) -> None:
    stored, config = open_run(run), load_config("dreamerv3", {"preset": preset})
    rows, scales, train = stored.replay(), stored.params.scales, config.train
    model, rng, key = assembly.make_model(config, stored.spec), np.random.default_rng(0), jax.random.key(0)
    split = len(rows.first) * 7 // 8  # replay holds one env's steps after another's
    seen = replay_of(rows, stored.spec, slice(split))
    held_out = replay_of(rows, stored.spec, slice(split, None)).sample(rng, (HELD_OUT_WINDOWS,), WINDOW)

    def errors(params: Params, window: Batch, keys: jax.Array) -> jax.Array:
        def step(belief: Any, row: tuple[jax.Array, ...]) -> tuple[Any, jax.Array]:
            action, obs, key = row
            forecast = model.decode(params, model.imagine(params, belief, action, None))
            return model.observe(params, belief, action, obs, key), (forecast - obs) / scales.obs_std

        return jax.lax.scan(step, model.initial(params), (window.action, window.obs, keys))[1][WINDOW // 2 :]

    @jax.jit
    def scores(params: Params) -> dict[str, jax.Array]:
        keys = jax.random.split(key, held_out.first.shape)
        error = jax.vmap(errors, (None, 0, 0))(params, held_out, keys)
        return {"one-step RMSE": jnp.sqrt((error**2).mean())} | model.loss(params, held_out, key)

    learner = Learner(model, None, learning_rate, 1, None, train.optimiser, train.warm_up)
    state = learner.init(key)
    for done in range(PER_CALL, updates + 1, PER_CALL):
        state, *_ = learner.update(state, scales, seen.sample(rng, (PER_CALL, BATCH), WINDOW), key)
        if done % REPORT_EVERY == 0:
            found = scores(as_params(state.weights, scales))
            print(done, *(f"{name} {value:.3f}" for name, value in found.items()), sep=", ", flush=True)


if __name__ == "__main__":
    fit(sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4]))
