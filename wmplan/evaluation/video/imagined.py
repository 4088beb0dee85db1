"""A model's dreams as clips, beside the episodes that they forecast."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.video.clip import MIN_FRAMES, Clip, Pair

CONTEXT = 2  # steps that the model watches first: one frame shows no speed


def long_enough(episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.length >= CONTEXT + MIN_FRAMES]


def dreamt_pairs(
    forecaster: Forecaster,
    params: Params,
    episodes: Sequence[Episode],
    frames: int,
    film: Callable[[np.ndarray], Clip],
    alternatives: int,
) -> Iterator[Pair]:
    """Open loop under the real actions; each alternative under those of another episode."""
    for place, episode in enumerate(episodes):
        real, clips = episode.rows.obs[CONTEXT + 1 :][:frames], []
        for other in range(1 + alternatives):
            later = episodes[(place + other) % len(episodes)].actions[CONTEXT + 1 :]
            actions = np.concatenate(
                [episode.actions[: CONTEXT + 1], np.resize(later, (episode.length - CONTEXT, later.shape[1]))]
            )
            dream = forecaster.observations(params, [(replace(episode, actions=actions), CONTEXT)], frames)[
                0
            ][0]
            if not np.isfinite(dream).all():
                raise RunError("The model's forecast of the observation is NaN or infinite.")
            clips.append(film(dream[: len(real)]))
        yield Pair(f"episode-{episode.index}", clips[0], film(real), clips[1:])
