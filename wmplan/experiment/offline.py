"""Opens the dataset of an offline run, splits it, and fits it to the run's env if there is one."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import msgspec
import numpy as np

from wmplan.config.schema import Config
from wmplan.core.episode import Episode
from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.datasets import conversion, d4rl, flat_observations, minari_format, splits
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import Dataset, Recorded
from wmplan.data.replay import episode_rows
from wmplan.envs.environment import NO_ENV, Data, DataInfo, Environment, SplitSize
from wmplan.envs.goals.envs import task_environment
from wmplan.envs.gym.spaces import action_spec, observation_fields


def with_recorded_repeat(config: Config) -> Config:
    """A model that is trained on repeated actions is valid only at the same action repeat."""
    folder = minari_format.locate(config.data.source) if config.data.source else None
    if not folder or not (repeat := minari_format.recorded_repeat(folder)):
        return config
    if config.env.action_repeat not in (1, repeat):
        raise InputError(f"{config.data.source} was recorded at env.action_repeat={repeat}. Use that.")
    return msgspec.structs.replace(config, env=msgspec.structs.replace(config.env, action_repeat=repeat))


def open_environment(config: Config) -> Environment:
    if not config.data.source:
        if not config.env.id or config.data != DataConfig():
            raise InputError("This experiment trains on a dataset. Name one with --set data.source=PATH")
        return task_environment(config.env, config.goals)
    if not config.train.solid:
        raise InputError("train.solid applies to collecting, and a run with data.source collects nothing.")
    environment = (
        task_environment(config.env, config.goals) if config.env.id or config.goals.enabled else None
    )
    dataset = read_dataset(config.data)
    conversion.check_lengths(dataset)
    if environment:
        listed = bool(config.data.observations)
        dataset = flat_observations.matched(
            dataset, environment.spec, partial(_flatten_order, environment), listed
        )
    split_by, parts = splits.split(dataset, config.data)
    if environment:
        _check_fits(dataset, environment.spec, config.env.id)
        if dataset.episodes[0].rewards is None and not config.goals.enabled:
            raise InputError(
                f"{dataset.name} has no rewards, and planning in {config.env.id} needs them. See data.reward."
            )
    spec = environment.spec if environment else _dataset_spec(dataset, parts[0], config)
    bounded = bool(environment or dataset.action_space)
    train, validation, test = (
        [conversion.as_episode(dataset, episode, spec, i, bounded) for i, episode in enumerate(part)]
        for part in parts
    )
    warnings = list(dataset.warnings)
    if spec.collision_kinds and "collision" not in dataset.episodes[0].signals:
        warnings.append(
            f"{dataset.name} has no collision signal, so the planner knows of none. data.collision names one."
        )
    about = DataInfo(
        source=config.data.source,
        split=split_by,
        digest=_digest([*train, *validation, *test]),
        train=_size(train),
        validation=_size(validation),
        test=_size(test),
    )
    data = Data(train, validation, test, about, dataset.obs_names, warnings)
    return replace(environment or Environment(spec, _no_envs, has_env=False), data=data)


def _size(part: list[Episode]) -> SplitSize:
    return {"episodes": len(part), "steps": sum(episode.length for episode in part)}


def _no_envs() -> HostEnvs:
    raise InputError(NO_ENV)


def read_dataset(config: DataConfig) -> Dataset:
    path = Path(config.source)
    if folder := minari_format.locate(config.source):
        return minari_format.read(config.source, folder, config)
    if not path.is_file():
        raise InputError(
            f"data.source is {config.source!r}, which is no file, no folder of a Minari dataset and no id of "
            "a local one. `minari download ID` fetches a published dataset."
        )
    if path.suffix.lower() in d4rl.SUFFIXES:
        return d4rl.read(path, config)
    require_extra("data", "Reading logs", "pandas", "pyarrow")
    from wmplan.data.datasets import from_log

    return from_log.read(path, config)


def _flatten_order(environment: Environment) -> tuple[Field, ...]:
    if environment.flatten_order:
        return environment.flatten_order
    raise InputError(
        "The data's observations are flat, and this env does not tell the order of its entries. Name the "
        f"columns after them: {', '.join(field.name for field in environment.spec.fields)}."
    )


def _check_fits(dataset: Dataset, spec: Spec, env: str) -> None:
    """Refuses a mismatch with the env that the shapes of the arrays would not reveal."""
    if dataset.action_space is None:
        return
    is_discrete = not hasattr(dataset.action_space, "low")
    if is_discrete != spec.actions.discrete:
        raise InputError(f"{dataset.name} has the action space {dataset.action_space}, unlike {env}.")
    if spec.image or dataset.observation_space is None:
        return
    fields = observation_fields(dataset.observation_space)
    names = [field.name for field in fields]
    if len(names) > 1 and names != [field.name for field in spec.fields]:
        raise InputError(f"{dataset.name} has {', '.join(names)}, unlike the observation of {env}.")
    for recorded, field in zip(fields, spec.fields, strict=False):
        starts = {recorded.first_class, field.first_class}
        if None not in starts and len(starts) > 1:
            raise InputError(
                f"{dataset.name}: its {recorded.name} starts at {recorded.first_class}, and that of {env} at "
                f"{field.first_class}. Use the env that recorded it."
            )


def _dataset_spec(dataset: Dataset, training: list[Recorded], config: Config) -> Spec:
    """The spec of a run without an env comes from the dataset's spaces, or else from its training part."""
    env, first = config.env, training[0]
    if dataset.action_space:
        actions = action_spec(dataset.action_space, *env.action_bounds)
    else:
        taken = np.concatenate([episode.actions.reshape(len(episode.actions), -1) for episode in training])
        taken = np.nan_to_num(taken if taken.size else np.zeros((1, 1)), posinf=0, neginf=0).astype(float)
        low, high = taken.min(0).tolist(), taken.max(0).tolist()
        actions = Actions(len(low), False, tuple(low), tuple(high), (len(low),))
    spec = Spec((), actions, max(len(episode.actions) for episode in training))
    spec = msgspec.structs.replace(spec, tolerance=env.tolerance or spec.tolerance)
    if env.pixels:
        return spec.of_images((env.image_size, env.image_size, 3))
    space = dataset.observation_space or gymnasium.spaces.Box(-np.inf, np.inf, (first.obs[0].size,))
    return msgspec.structs.replace(spec, fields=observation_fields(space))


def _digest(episodes: list[Episode]) -> str:
    """A hash of the episodes, which does not depend on the file's path or format."""
    digest = hashlib.sha256()
    for episode in episodes:
        for column in episode_rows(episode):
            digest.update(np.nan_to_num(column).tobytes())
    return digest.hexdigest()[:16]
