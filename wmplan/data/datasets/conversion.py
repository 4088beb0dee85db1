"""Between recorded episodes and the flat rows, with actions in [-1, 1], that models take."""

import jax
import numpy as np
from gymnasium import spaces
from jaxtyping import Shaped

from wmplan.core.episode import Batch, Episode, Step, in_range
from wmplan.core.errors import InputError
from wmplan.core.spec import Actions, Field, Spec
from wmplan.core.trees import tree_from_paths
from wmplan.data.datasets.recorded import Dataset, Recorded

_OUT_OF_RANGE = "not finite, or too large to square in float32"
_SLACK = 1e-4  # An action may exceed its bounds by this share of its range, to allow for rounding.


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

    steps = len(episode.actions)
    actions = spec.actions
    with np.errstate(over="ignore"):
        obs = np.hstack([_field(dataset, episode, field, spec) for field in spec.fields])
    if not spec.image and not in_range(obs).all():
        names = [f"column {name!r}" for name in dataset.obs_names]
        refuse_any(~in_range(obs), names if len(names) == obs.shape[1] else spec.channels, obs, _OUT_OF_RANGE)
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
    refuse_any(~in_range(rewards)[:, None], ["reward"], rewards[:, None], _OUT_OF_RANGE)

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


def _field(dataset: Dataset, episode: Recorded, field: Field, spec: Spec) -> Shaped[np.ndarray, "rows size"]:
    place = f"{dataset.name}, {episode.where(0)}"
    try:
        values = np.asarray(field.find(episode.obs), None if spec.image else np.float64)
    except (InputError, TypeError, ValueError):
        raise InputError(f"{place}: the env has {field.name} as an array, and the data does not.") from None
    if spec.image and (values.shape[1:], values.dtype) != (spec.image, np.uint8):
        raise InputError(f"{place}: env.pixels needs uint8 images of the shape {spec.image}.")
    values = values.reshape(len(episode.actions) + 1, -1)
    if field.first_class is not None and values.shape[1] in (1, field.size):
        values = _one_hot(dataset, episode, field, field.first_class, values)
    if values.shape[1] != field.size:
        raise width_error(dataset, episode, values.shape[1], field.size)
    return values if spec.image else values.astype(np.float32)


def _one_hot(
    dataset: Dataset, episode: Recorded, field: Field, start: int, values: Shaped[np.ndarray, "rows width"]
) -> Shaped[np.ndarray, "rows size"]:
    """`values` holds either the classes or their one-hot codes."""
    are_classes = values.shape[1] == 1 and not (field.size == 1 and (values == 1).all())
    codes = values == start + np.arange(field.size) if are_classes else values
    if (bad := ~np.isin(codes, (0, 1)).all(1) | (codes.sum(1) != 1)).any():
        row = int(bad.argmax())
        problem = f"{values[row, 0]:g} is outside" if are_classes else "it is no one-hot code of"
        raise InputError(
            f"{dataset.name}, {field.name}, {episode.where(row)}: {problem} the Discrete space, which has "
            f"the values {start} to {start + field.size - 1}. Correct the data, or the space's size or start."
        )
    return codes


def width_error(dataset: Dataset, episode: Recorded, found: int, wanted: int) -> InputError:
    columns = f" Its columns are {', '.join(dataset.obs_names[:40])}." * bool(dataset.obs_names)
    return InputError(
        f"{dataset.name}, {episode.where(0)}: an observation has {found} number(s), and the env's has "
        f"{wanted}.{columns}"
    )


def spaces_of(spec: Spec) -> tuple[spaces.Space, spaces.Space]:
    """Each entry of a state observation is flat."""

    def entry(field: Field) -> spaces.Space:
        if field.first_class is not None:
            return spaces.Discrete(field.size, start=field.first_class)
        if spec.image:
            return spaces.Box(0, 255, spec.image, np.uint8)
        return spaces.Box(-np.inf, np.inf, (field.size,))

    observed = tree_from_paths({field.path: entry(field) for field in spec.fields}, spaces.Dict)
    return observed, _action_space(spec.actions)


def _action_space(actions: Actions) -> spaces.Space:
    if actions.discrete:
        return spaces.Discrete(actions.size, start=int(actions.low[0]))
    low, high = (np.array(x, actions.dtype).reshape(actions.shape) for x in (actions.low, actions.high))
    return spaces.Box(low, high, dtype=low.dtype.type)


def as_recorded(rows: Batch, spec: Spec, signals: dict[str, np.ndarray]) -> Recorded:
    """Converts the replay rows of one episode back to the env's units."""
    entries = {}
    columns = np.hsplit(rows.obs, np.cumsum([field.size for field in spec.fields[:-1]], dtype=int))
    for field, values in zip(spec.fields, columns, strict=True):
        if field.first_class is None:
            entries[field.path] = values.reshape(len(values), *spec.image or [-1])
        else:
            entries[field.path] = values.argmax(1) + field.first_class
    actions = np.array([spec.actions.to_env(action) for action in rows.action[1:]])
    arrivals = {name: values[1:] for name, values in signals.items()}
    obs = tree_from_paths(entries)
    return Recorded(obs, actions, rows.reward[1:], not rows.continues[-1], arrivals, 0, str)
