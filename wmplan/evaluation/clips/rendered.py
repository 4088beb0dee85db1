"""Frames of an episode from the env's own renderer, by playing its actions again from its seed."""

from collections.abc import Container
from contextlib import closing
from typing import cast

import msgspec
import numpy as np
from PIL import Image

from wmplan.core.errors import InputError, RunError
from wmplan.core.protocols import ImageEnvs
from wmplan.envs.environment import Environment
from wmplan.envs.registry import make_environment
from wmplan.evaluation.clips.selection import Excerpt
from wmplan.evaluation.context import Context

_SIZE = 256


def with_renderer(context: Context) -> Environment | None:
    """None if the env cannot be drawn here. A run on states never fails for want of a picture."""
    backend = "c" if context.environment.task_env else "auto"  # MJX would compile again
    config = msgspec.structs.replace(
        context.config.env, pixels=True, image_size=_SIZE, num_envs=1, backend=backend
    )
    try:
        return make_environment(config, probed=False)
    except (InputError, RunError):
        return None


def replayed_frames(
    context: Context, environment: Environment, excerpt: Excerpt, rows: Container[int]
) -> list[Image.Image]:
    """One for each of `rows`. Empty if the rewards show that the replay is not the same episode."""
    episode, frames = excerpt.episode, []
    try:
        with closing(cast(ImageEnvs, environment.make_envs())) as envs:
            step = envs.reset(0, episode.seed)
            for row in range(1, excerpt.end + 1):
                rewards: list[float] = []
                while len(rewards) < context.config.env.action_repeat and not step.done:
                    (step,) = envs.step([0], episode.actions[row, None])
                    rewards.append(step.reward)
                context.env_steps += len(rewards)
                if not (rewards and np.isclose(sum(rewards), episode.rows.reward[row], 1e-3, 1e-3)):
                    return []
                if row in rows:
                    frames.append(Image.fromarray(envs.frame(0).reshape(_SIZE, _SIZE, 3)))
    except (InputError, RunError):
        return []
    return frames
