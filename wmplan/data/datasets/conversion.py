"""Between recorded episodes and the flat rows, with actions in [-1, 1], that models take."""

from functools import reduce
from operator import getitem
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from wmplan.core.episode import Batch, Episode, Step
from wmplan.core.errors import InputError
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.datasets.recorded import Dataset, Recorded

_SLACK = 1e-4  # of an action's range, for rounding


def check_lengths(dataset: Dataset) -> None:
    for episode in dataset.episodes:
        if not isinstance(episode.actions, np.ndarray):
            raise InputError(f"{dataset.name}: its actions must be a Box or Discrete.")
        steps = len(episode.actions)
        for leaf in jax.tree.leaves(episode.obs):
            if np.shape(leaf)[:1] != (steps + 1,):
                raise InputError(
                    f"{dataset.name}, {episode.where(0)}: the episode has {len(np.atleast_1d(leaf))} "
                    f"observations for {steps} actions; it needs one more observation than actions."
                )


def as_episode(dataset: Dataset, episode: Recorded, spec: Spec, index: int, bounded: bool) -> Episode:
    """With `bounded`, an action outside the bounds is refused."""

    def refuse_any(bad: np.ndarray, names: list[str], values: np.ndarray, problem: str) -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            place = f"{dataset.name}, {names[column]}, {episode.where(row)}"
            raise InputError(f"{place}: {values[row, column]:g} is {problem}.")

    steps, actions = len(episode.actions), spec.actions
    with np.errstate(over="ignore"):
        obs = np.hstack([_field(dataset, episode, field, spec) for field in spec.fields])
    if not spec.image and not np.isfinite(obs).all():
        names = [f"column {name!r}" for name in dataset.obs_names]
        refuse_any(
            ~np.isfinite(obs), names if len(names) == obs.shape[1] else spec.channels, obs, "not finite"
        )
    raw = episode.actions.reshape(steps, -1).astype(np.float64)
    names = [f"column {name!r}" for name in dataset.action_names] or [
        f"action[{i}]" for i in range(raw.shape[1])
    ]
    refuse_any(~np.isfinite(raw), names, raw, "not finite")
    if (bounded or raw.size) and raw.shape[1] != (1 if actions.discrete else actions.size):
        raise InputError(
            f"{dataset.name}, {episode.where(0)}: an action has {raw.shape[1]} number(s), and the env takes "
            f"{1 if actions.discrete else actions.size}. In a log, data.actions names their columns."
        )
    if actions.discrete:
        scaled = raw - actions.low[0] == np.arange(actions.size)
        refuse_any(~scaled.any(1, keepdims=True), names, raw, f"none of the {actions.size} discrete actions")
    elif raw.size:
        low, high = np.array(actions.low), np.array(actions.high)
        scaled = (raw - (low + high) / 2) / np.where(high > low, (high - low) / 2, 1)
        problem = (
            f"outside the action space, {actions.low} to {actions.high}. If the env clipped it, clip it too"
        )
        refuse_any(bounded & (np.abs(scaled) > 1 + _SLACK), names, raw, problem)
    else:
        scaled = np.zeros((steps, 1))
    rewards = np.zeros(steps) if episode.rewards is None else np.asarray(episode.rewards, np.float64)
    refuse_any(~np.isfinite(rewards)[:, None], ["reward"], rewards[:, None], "not finite")

    def signal(name: str) -> np.ndarray:
        return np.r_[np.nan, episode.signals.get(name, np.full(steps, np.nan))].astype(np.float32)

    last = np.arange(steps + 1) == steps
    rows = Step(
        obs,
        np.r_[0, rewards].astype(np.float32),
        np.heaviside(signal("collision"), 0),
        np.heaviside(signal("success"), 0),
        signal("clearance"),
        np.zeros((steps + 1, 0), np.float32),
        last & episode.terminated,
        last & (not episode.terminated),
        np.zeros_like(last),
    )
    return Episode(index, index, rows, np.pad(scaled, ((1, 0), (0, 0))).astype(np.float32), steps)


def _field(dataset: Dataset, episode: Recorded, field: Field, spec: Spec) -> np.ndarray:
    place, rows = f"{dataset.name}, {episode.where(0)}", len(episode.actions) + 1
    if isinstance(episode.obs, np.ndarray) and field.path:  # a flat table, against a Dict space
        offset = sum(other.size for other in spec.fields[: spec.fields.index(field)])
        values, found, wanted = episode.obs.reshape(rows, -1), episode.obs[0].size, spec.obs_size
        if found == wanted:
            return values[:, offset : offset + field.size].astype(np.float32)
    else:
        try:
            values = np.asarray(reduce(getitem, field.path, episode.obs), None if spec.image else np.float32)
        except (KeyError, TypeError, IndexError, ValueError):
            raise InputError(
                f"{place}: the env has {field.name} as an array, and the data does not."
            ) from None
        if spec.image and (values.shape[1:], values.dtype) != (spec.image, np.uint8):
            raise InputError(f"{place}: env.pixels needs uint8 images of the shape {spec.image}.")
        values = values.reshape(rows, -1)
        if field.first_class is not None and values.shape[1] == 1:
            values = (values - field.first_class == np.arange(field.size)).astype(np.float32)
            if not values.any(1).all():
                where = episode.where(int(values.any(1).argmin()))
                raise InputError(f"{dataset.name}, {field.name}, {where}: it is outside the env's space.")
        if (found := values.shape[1]) == (wanted := field.size):
            return values
    columns = f" Its columns are {', '.join(dataset.obs_names[:40])}." * bool(dataset.obs_names)
    raise InputError(f"{place}: an observation has {found} number(s), and the env's has {wanted}.{columns}")


def spaces_of(spec: Spec) -> tuple[spaces.Space, spaces.Space]:
    """Each entry of a state observation is flat."""

    def entry(field: Field) -> spaces.Space:
        if field.first_class is not None:
            return spaces.Discrete(field.size, start=field.first_class)
        return (
            spaces.Box(0, 255, spec.image, np.uint8)
            if spec.image
            else spaces.Box(-np.inf, np.inf, (field.size,))
        )

    observed = _nested({field.path: entry(field) for field in spec.fields}, spaces.Dict)
    return observed, _action_space(spec.actions)


def _action_space(actions: Actions) -> spaces.Space:
    if actions.discrete:
        return spaces.Discrete(actions.size, start=int(actions.low[0]))
    low, high = (np.array(x, actions.dtype).reshape(actions.shape) for x in (actions.low, actions.high))
    return spaces.Box(low, high, dtype=low.dtype.type)


def _nested(entries: dict[tuple[str, ...], Any], kind: Any) -> Any:
    if () in entries:
        return entries[()]
    keys = dict.fromkeys(path[0] for path in entries)
    return kind({key: _nested({p[1:]: x for p, x in entries.items() if p[0] == key}, kind) for key in keys})


def as_recorded(rows: Batch, spec: Spec, signals: dict[str, np.ndarray]) -> Recorded:
    """From the rows of one episode in replay."""
    entries = {}
    for field, x in zip(
        spec.fields, np.hsplit(rows.obs, np.cumsum([f.size for f in spec.fields])), strict=False
    ):
        is_class = field.first_class is not None
        entries[field.path] = (
            x.argmax(1) + field.first_class if is_class else x.reshape(len(x), *spec.image or [-1])
        )
    actions = np.array([spec.actions.to_env(action) for action in rows.action[1:]])
    arrivals = {name: values[1:] for name, values in signals.items()}
    return Recorded(
        _nested(entries, dict), actions, rows.reward[1:], not rows.continues[-1], arrivals, 0, str
    )
