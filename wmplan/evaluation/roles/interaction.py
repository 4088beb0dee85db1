"""How imagined rollouts respond to actions. These scores need no real future to compare with."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import metrics
from wmplan.core.beliefs import imagine_path
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.host_calls import compiler
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream
from wmplan.evaluation.roles.envs import RoleEnvs
from wmplan.evaluation.roles.learners import Regression, episode_features, feature_size, features
from wmplan.evaluation.roles.results import Controllability, Interaction, Stability

_STARTS, _TRAINING_EPISODES = 40, 120
_HORIZON, _LONG_HORIZON, _PLANS, _SAMPLES = 10, 100, 6, 4
# A rollout is stable within this many standard deviations of the training mean.
_STABLE_RANGE = 10.0
_PIXEL_MEAN, _PIXEL_STD = 127.5, 38.25  # so that a pixel is stable from -255 to 510


def interaction(envs: RoleEnvs) -> Interaction:
    def random_episodes(stream: Stream, count: int, imagined: bool = False) -> list[Episode]:
        return sorted(envs.play(envs.random, envs.seeds(stream, count), imagined), key=lambda e: e.index)

    real = random_episodes(Stream.TEST, _STARTS)
    imagined = random_episodes(Stream.TEST, _STARTS, imagined=True)
    inverse_model = Regression(2 * feature_size(envs.spec), envs.spec.actions.size, envs.updates)
    inputs, actions = _transitions(envs, random_episodes(Stream.VALIDATION, _TRAINING_EPISODES))
    scale = np.maximum(inputs.std(0), 0.05)
    weights = inverse_model.fit(inputs / scale, actions, envs.seed)

    def r_squared(episodes: list[Episode]) -> float:
        x, y = _transitions(envs, episodes)
        predicted = in_chunks(lambda rows: inverse_model(weights, rows), x / scale, size=256)
        return float(1 - ((predicted - y) ** 2).mean() / max(y.var(0).mean(), 1e-12))

    controllability, stability = _from_starts(envs, np.stack([episode.rows.obs[0] for episode in real]))
    return {
        "action_consistency": {"imagined": r_squared(imagined), "real": r_squared(real)},
        "controllability": controllability,
        "stability": stability,
    }


def _transitions(envs: RoleEnvs, episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Each step's features beside their change, and the action that caused the change."""
    by_episode = episode_features(envs.spec, envs.params.scales, episodes)
    x = np.concatenate([np.hstack([rows[:-1], np.diff(rows, axis=0)]) for rows in by_episode])
    return x, np.concatenate([episode.actions[1:] for episode in episodes])


def _from_starts(envs: RoleEnvs, starts: np.ndarray) -> tuple[Controllability, Stability]:
    model, spec = envs.model, envs.spec

    @compiler(model)
    def rollouts(params: Params, obs: Array, key: Array) -> tuple[Array, Array]:
        """The last features under constant actions, and whether a long random rollout stays in range."""
        belief = model.observe(params, model.initial(params), jnp.zeros(spec.actions.size), obs, None)

        def path(plan: Array, key: Array | None) -> Array:
            return jax.vmap(model.decode, (None, 0))(params, imagine_path(model, params, belief, plan, key))

        plan_key, long_key, noise_key = jax.random.split(key, 3)
        held = spec.actions.canonical(jax.random.uniform(plan_key, (_PLANS, 1, spec.actions.size), minval=-1))
        ends = jax.vmap(jax.vmap(lambda plan, key: path(plan, key)[-1], (None, 0)))(
            held.repeat(_HORIZON, 1), jax.random.split(noise_key, (_PLANS, _SAMPLES))
        )
        actions = jax.random.uniform(long_key, (_LONG_HORIZON // 2, spec.actions.size), minval=-1)
        long = path(spec.actions.canonical(actions.repeat(2, 0)), None)
        scales = params.scales
        mean, std = (_PIXEL_MEAN, _PIXEL_STD) if spec.image else (scales.obs_mean, scales.obs_std)
        return features(spec, scales, ends), (abs(long - mean) / std <= _STABLE_RANGE).all()

    keys = jax.random.split(jax.random.key(envs.seed), len(starts))
    by_start = [rollouts(envs.params, obs, key) for obs, key in zip(starts, keys, strict=True)]
    ends, stable = map(np.stack, zip(*by_start, strict=True))
    ends = np.nan_to_num(ends).astype(np.float64)  # [starts plans samples size]
    noise = ends.var(2, ddof=1).mean((1, 2))
    # The variance between the plans' means includes sampling noise, which is subtracted.
    explained = np.maximum(ends.mean(2).var(1, ddof=1).mean(1) - noise / _SAMPLES, 0)
    share = metrics.mean_interval(explained / np.maximum(explained + noise, 1e-12))
    return (
        {"horizon": _HORIZON, "share": share, "reach": metrics.mean_interval(np.sqrt(explained))},
        {"horizon": _LONG_HORIZON, "stable": metrics.wilson(stable)},
    )
