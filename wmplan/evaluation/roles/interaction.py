"""How a dream answers to actions. None of it is compared with a true future."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import metrics
from wmplan.core.beliefs import imagine_path
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream
from wmplan.evaluation.roles.envs import RoleEnvs
from wmplan.evaluation.roles.learners import Regression, view, view_size, viewed

_STARTS, _TRAINING = 40, 120
HORIZON, LONG_HORIZON, _PLANS, _SAMPLES = 10, 100, 6, 4
FARTHEST = 10.0  # training standard deviations, or for pixels one whole range outside 0 to 255


def interaction(field: RoleEnvs) -> dict[str, Any]:
    def wander(stream: Stream, count: int, dreamt: bool) -> list[Episode]:
        return sorted(field.play(field.wanderer, field.seeds(stream, count), dreamt), key=lambda e: e.index)

    real, dreamt = (wander(Stream.TEST, _STARTS, dream) for dream in (False, True))
    network = Regression(2 * view_size(field.spec), field.spec.actions.size, field.updates)
    x, y = _transitions(field, wander(Stream.VALIDATION, _TRAINING, False))
    spread = np.maximum(x.std(0), 0.05)
    weights, explained = network.fit(x / spread, y, field.seed), {}
    for name, episodes in ("imagined", dreamt), ("real", real):
        x, y = _transitions(field, episodes)
        guess = in_chunks(lambda rows: network(weights, rows), x / spread, size=256)
        explained[name] = float(1 - ((guess - y) ** 2).mean() / max(y.var(0).mean(), 1e-12))
    return {"action_consistency": explained} | _from_starts(field, np.stack([e.rows.obs[0] for e in real]))


def _transitions(field: RoleEnvs, episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray]:
    seen = viewed(field.spec, field.params.scales, episodes)
    x = np.concatenate([np.hstack([rows[:-1], np.diff(rows, axis=0)]) for rows in seen])
    return x, np.concatenate([episode.actions[1:] for episode in episodes])


def _from_starts(field: RoleEnvs, starts: np.ndarray) -> dict[str, Any]:
    model, spec = field.model, field.spec

    @jax.jit
    def dreams(params: Params, obs: Array, key: Array) -> tuple[Array, Array]:
        belief = model.observe(params, model.initial(params), jnp.zeros(spec.actions.size), obs, None)

        def path(plan: Array, key: Array | None) -> Array:
            return jax.vmap(model.decode, (None, 0))(params, imagine_path(model, params, belief, plan, key))

        plan_key, long_key, noise_key = jax.random.split(key, 3)
        held = spec.actions.canonical(jax.random.uniform(plan_key, (_PLANS, 1, spec.actions.size), minval=-1))
        ends = jax.vmap(jax.vmap(lambda plan, key: path(plan, key)[-1], (None, 0)))(
            held.repeat(HORIZON, 1), jax.random.split(noise_key, (_PLANS, _SAMPLES))
        )
        wandering = jax.random.uniform(long_key, (LONG_HORIZON // 2, spec.actions.size), minval=-1).repeat(
            2, 0
        )
        long = path(spec.actions.canonical(wandering), None)
        away = (
            abs(long - 127.5) / 38.25
            if spec.image
            else abs(long - params.scales.obs_mean) / params.scales.obs_std
        )
        return view(spec, params.scales, ends), (away <= FARTHEST).all()

    keys = jax.random.split(jax.random.key(field.seed), len(starts))
    ends, stable = map(
        np.stack, zip(*(dreams(field.params, *each) for each in zip(starts, keys, strict=True)), strict=True)
    )
    ends = np.nan_to_num(ends).astype(np.float64)  # [starts plans samples size]
    noise = ends.var(2, ddof=1).mean((1, 2))
    steered = np.maximum(ends.mean(2).var(1, ddof=1).mean(1) - noise / _SAMPLES, 0)
    return {
        "controllability": {
            "horizon": HORIZON,
            "share": metrics.mean_interval(steered / np.maximum(steered + noise, 1e-12)),
            "reach": metrics.mean_interval(np.sqrt(steered)),
        },
        "stability": {"horizon": LONG_HORIZON, "stable": metrics.wilson(stable)},
    }
