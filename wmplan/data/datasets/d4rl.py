"""NPZ and HDF5 files in D4RL's layout: one row for each step, with the episodes end to end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wmplan.core import npz
from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.data.datasets import boundaries, names
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS, Dataset, Rows, check_size
from wmplan.data.datasets.roles import Roles, find_roles
from wmplan.data.logs.options import split_names

SUFFIXES = (".npz", ".h5", ".hdf5")


class _Keys(NamedTuple):
    obs: list[str]  # several for a Dict observation
    next_obs: list[str]
    actions: list[str]
    roles: Roles
    episode: list[str]  # at most one

    @property
    def scalars(self) -> list[str]:
        return [*self.roles.values.values(), *self.roles.flags]


@contextmanager
def _open_hdf5(path: Path) -> Iterator[tuple[Any, dict[str, int]]]:
    require_extra("data", "Reading HDF5", "h5py")
    import h5py

    with h5py.File(path) as arrays:
        sizes: dict[str, int] = {}
        arrays.visititems(lambda k, x: sizes.update({k: x.nbytes} if isinstance(x, h5py.Dataset) else {}))
        yield arrays, sizes


def _find_keys(path: Path, stored: list[str], config: DataConfig) -> _Keys:
    ignored = split_names(config.ignore)
    keys = [key for key in stored if key not in ignored]
    tops = list(dict.fromkeys(key.split("/")[0] for key in keys))

    def missing(role: str, name: str) -> InputError:
        return InputError(
            f"{path} has no key {name!r}. It has: {', '.join(stored[:20])}. data.{role} names the one to use."
        )

    def resolve(role: str, name: str) -> str:
        if found := [key for key in (f"infos/{name}", name) if key in stored]:
            return found[0]
        raise missing(role, name)

    def arrays_of(role: str, usual: list[str]) -> list[str]:
        """A group stands for the arrays in it."""
        wanted = split_names(getattr(config, role)) or ([role] if role in tops else usual)
        if len(wanted) > 1 and not getattr(config, role):
            raise InputError(
                f"{path}: both {wanted[0]!r} and {wanted[1]!r} may be the {role}. Set data.{role}."
            )
        found = []
        for name in wanted:
            if not (inside := [key for key in keys if key == name or key.startswith(f"{name}/")]):
                raise missing(role, name)
            found += inside
        return found

    obs = arrays_of("observations", [top for top in tops if names.is_vector_of(top, names.OBSERVATION)])
    actions = arrays_of("actions", [top for top in tops if names.is_vector_of(top, names.ACTION)])
    if not obs or not actions:
        raise missing(*["actions" if obs else "observations"] * 2)
    stated = arrays_of("next_observations", []) if config.next_observations else keys
    paired = names.successors(obs, sorted(stated, key=lambda key: key == "next_observations"))
    next_obs = [paired[key] for key in obs if key in paired]
    if config.next_observations and len(next_obs) < len(obs):
        next_obs = stated
    if next_obs and len(next_obs) != len(obs):
        raise InputError(
            f"{path}: {', '.join(next_obs)} do not match {', '.join(obs)}. Set data.next_observations."
        )
    free = sorted((key for key in keys if key not in obs + actions), key=lambda k: not k.startswith("infos/"))
    roles = find_roles(free, config, resolve)
    if "rewards" in keys and not config.reward:
        roles.values["reward"] = "rewards"
    episode = [resolve("episode", config.episode)] if config.episode else names.with_role(free, "episode")[:1]
    return _Keys(obs, next_obs, actions, roles, episode)


def _load(path: Path, config: DataConfig) -> tuple[_Keys, dict[str, np.ndarray]]:
    key = ""
    try:
        with (npz.open_npz if path.suffix.lower() == ".npz" else _open_hdf5)(path) as (arrays, sizes):
            keys, found = _find_keys(path, list(sizes), config), {}
            used = dict.fromkeys([*keys.obs, *keys.actions, *keys.next_obs, *keys.scalars, *keys.episode])
            check_size(str(path), sum(sizes[name] for name in used))
            for key in used:
                found[key] = np.atleast_1d(arrays[key])
                if found[key].dtype.kind not in "biuf" and key not in keys.episode:
                    raise InputError(f"{path}: {key!r} must hold numbers, not {found[key].dtype}.")
    except InputError:
        raise
    except npz.ERRORS as error:
        raise InputError(f"Cannot read {path}{f', key {key!r}' * bool(key)}: {error}") from None
    shape = found[keys.obs[0]].shape
    if keys.episode and not config.episode and len(found[keys.episode[0]]) != shape[0]:
        del found[keys.episode.pop()]  # It has one entry per episode, not one id per row.
    for key, values in found.items():
        is_scalar = key in keys.scalars + keys.episode
        if len(values) != shape[0] or not shape[0] or (is_scalar and values.size != shape[0]):
            raise InputError(
                f"{path}: {key!r} has the shape {values.shape}, and {keys.obs[0]!r} {shape}. Every key "
                "needs one row for each step, with the episodes end to end."
            )
        found[key] = values.reshape(shape[0]) if is_scalar else values
    for key, successor in zip(keys.obs, keys.next_obs, strict=False):
        if found[successor].shape != found[key].shape:
            raise InputError(f"{path}: {successor!r} must have the shape of {key!r}, {found[key].shape}.")
    return keys, found


def _episode_ids(path: Path, key: str, labels: np.ndarray) -> np.ndarray:
    """An id that comes back later, as in joined files, is another episode."""
    changes = labels[1:] != labels[:-1]
    if changes.size and changes.mean() > 0.5:
        raise InputError(
            f"{path}: {key!r} changes on most rows. Sort the rows so that the episodes lie end to end, or "
            "put the key in data.ignore."
        )
    return np.r_[0, np.cumsum(changes)]


def read(path: Path, config: DataConfig) -> Dataset:
    keys, arrays = _load(path, config)

    def joined(parts: list[str]) -> np.ndarray:
        if len(parts) == 1:
            return arrays[parts[0]]
        return np.hstack([arrays[key].reshape(len(arrays[key]), -1) for key in parts])

    def where(row: int) -> str:
        return f"row {row}"

    if not (keys.next_obs or keys.roles.flags or keys.episode or config.episode_length):
        raise InputError(
            f"{path} has no key 'terminals' or 'timeouts', so nothing says where episodes end, and the jumps "
            "at resets would be learned as dynamics. Add one or 'next_observations', or set "
            "data.episode_length."
        )
    flags = [boundaries.Flag(key, role, arrays[key]) for key, role in keys.roles.flags.items()]
    has_d4rl_flags = bool({"terminals", "timeouts"} & keys.roles.flags.keys())
    has_d4rl_successors = keys.next_obs == ["next_observations"]
    table = boundaries.Table(
        str(path),
        joined(keys.obs),
        joined(keys.next_obs) if keys.next_obs else None,
        flags,
        where,
        ids=_episode_ids(path, keys.episode[0], arrays[keys.episode[0]]) if keys.episode else None,
        complete=keys.obs == ["observations"] and (has_d4rl_flags or has_d4rl_successors),
    )
    optional = table.complete and not has_d4rl_successors and not config.next_observations
    found = boundaries.find(table, config, ",".join(keys.next_obs) * optional)
    values = {role: arrays[key] for role, key in keys.roles.values.items()}
    signals = {name: values[name].astype(np.float32) for name in SIGNALS if name in values}
    rows = Rows(
        table.obs, joined(keys.actions), values.get("reward"), found.terminals, signals, found.next_obs
    )
    channels = [
        f"{key}[{i}]" for key in keys.obs if "/" in key or keys.obs[1:] for i in range(arrays[key][0].size)
    ]
    episodes = rows.episodes(found.first, found.groups, where)
    return Dataset(str(path), episodes, obs_names=channels, warnings=found.warnings)
