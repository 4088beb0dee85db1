"""NPZ and HDF5 files with D4RL's keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wmplan.core import npz
from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS, Dataset, Rows, check_size

SUFFIXES = (".npz", ".h5", ".hdf5")
_KEYS = ("observations", "actions", "rewards", "terminals", "timeouts", "next_observations")


@contextmanager
def _open_hdf5(path: Path) -> Iterator[tuple[Any, dict[str, int]]]:
    require_extra("data", "Reading HDF5", "h5py")
    import h5py

    with h5py.File(path) as arrays:
        sizes: dict[str, int] = {}
        arrays.visititems(lambda k, x: sizes.update({k: x.nbytes} if isinstance(x, h5py.Dataset) else {}))
        yield arrays, sizes


def _arrays(path: Path, config: DataConfig) -> dict[str, np.ndarray]:
    key = ""
    try:
        with (npz.open_npz if path.suffix.lower() == ".npz" else _open_hdf5)(path) as (arrays, sizes):
            keys = {name: name for name in _KEYS if name in sizes}
            for signal in SIGNALS:
                spellings = [prefix + name for name in config.names(signal) for prefix in ("infos/", "")]
                if present := [name for name in spellings if name in sizes]:
                    keys[signal] = present[0]
                elif getattr(config, signal):
                    raise InputError(f"{path} has no key {spellings[0]!r}, which data.{signal} names.")
            for name in "observations", "actions":
                if name not in keys:
                    raise InputError(f"{path} has no key {name!r}. It has: {', '.join(list(sizes)[:20])}.")
            check_size(str(path), sum(sizes[name] for name in keys.values()))
            found = {}
            for name, key in keys.items():
                found[name] = np.atleast_1d(arrays[key])
                if found[name].dtype.kind not in "biuf":
                    raise InputError(f"{path}: {key!r} must hold numbers, not {found[name].dtype}.")
            return found
    except InputError:
        raise
    except npz.ERRORS as error:
        raise InputError(f"Cannot read {path}{f', key {key!r}' * bool(key)}: {error}") from None


def read(path: Path, config: DataConfig) -> Dataset:
    arrays = _arrays(path, config)
    obs, count, next_obs = (
        arrays["observations"],
        len(arrays["observations"]),
        arrays.get("next_observations"),
    )
    for name, values in arrays.items():
        is_scalar = name not in ("observations", "actions", "next_observations")
        if len(values) != count or not count or (is_scalar and values.size != count):
            raise InputError(
                f"{path}: {name!r} has the shape {values.shape}, and 'observations' {obs.shape}. Every key "
                "needs one row for each step, with the episodes end to end."
            )
        arrays[name] = values.reshape(count) if is_scalar else values
    if next_obs is not None and next_obs.shape != obs.shape:
        raise InputError(f"{path}: 'next_observations' must have the shape of 'observations', {obs.shape}.")
    if next_obs is None and not arrays.keys() & {"terminals", "timeouts"}:
        raise InputError(f"{path} has no key 'terminals' or 'timeouts', so nothing says where episodes end.")
    terminals, timeouts = (arrays.get(name, np.zeros(count)) != 0 for name in ("terminals", "timeouts"))
    first = np.r_[True, (terminals | timeouts)[:-1]]
    warnings = []
    if next_obs is not None:
        first[1:] |= ~np.isclose(next_obs[:-1], obs[1:], 1e-5, 1e-6, True).reshape(
            count - 1, obs[0].size
        ).all(1)
    elif terminals.any():
        warnings.append(f"{path} has no 'next_observations', so each termination is moved one step earlier.")
    signals = {name: arrays[name].astype(np.float32) for name in SIGNALS if name in arrays}
    rows = Rows(obs, arrays["actions"], arrays.get("rewards"), terminals, signals, next_obs)
    episodes = rows.episodes(first, np.cumsum(first), lambda row: f"row {row}")
    return Dataset(str(path), episodes, warnings=warnings)
