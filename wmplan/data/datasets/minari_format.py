"""Minari datasets, read and written through the minari package. Nothing is ever downloaded."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.data.datasets import resets
from wmplan.data.datasets.conversion import check_lengths
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS, Dataset, Recorded, check_size

FORMAT = 1  # the version of the entry "wmplan" in the metadata


def locate(source: str) -> Path | None:
    """The folder with the metadata, from a dataset's folder or its id."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    folders = Path(source), Path(source, "data"), root / source / "data"
    return next((folder for folder in folders if os.path.isfile(folder / "metadata.json")), None)


def metadata(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "metadata.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"Cannot read {folder / 'metadata.json'}: {error}") from None


def recorded_repeat(folder: Path) -> int | None:
    """The env steps in one of its steps, if wmplan wrote it."""
    own = metadata(folder).get("wmplan")
    if own is not None and not (isinstance(own, dict) and own.get("format") == FORMAT):
        raise InputError(f"{folder} was written in a format that this wmplan does not read. A newer one may.")
    return own.get("action_repeat") if own else None


def read(name: str, folder: Path, config: DataConfig) -> Dataset:
    require_extra("data", "Reading Minari datasets", "minari", "h5py")
    import minari

    if not {"observation_space", "action_space"} <= metadata(folder).keys():
        # Minari would make the env that the file names, which runs its code.
        raise InputError(f"{name} does not state its observation and action spaces in its metadata.")
    for key in "truncated", "done", "next_observations", "episode_length":
        if getattr(config, key):
            raise InputError(f"data.{key} does not apply to {name}: Minari stores each episode's end itself.")
    check_size(name, sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))
    try:
        dataset, episodes, size, early_ends = minari.MinariDataset(folder), [], 0, []
        _check_spaces(name, dataset.observation_space, dataset.action_space)
        for episode in dataset.iterate_episodes():
            flagged = np.logical_or(episode.terminations, episode.truncations)[:-1]
            early_ends += [f"episode {episode.id}, step {step}" for step in np.flatnonzero(flagged)]
            episodes.append(_recorded(name, episode, config))
            check_size(name, size := size + sum(x.nbytes for x in jax.tree.leaves(episode.observations)))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AssertionError, NotImplementedError) as error:
        raise InputError(f"Cannot read {name}: {error!r}") from None
    found = Dataset(name, episodes, True, dataset.observation_space, dataset.action_space)
    check_lengths(found)
    if early_ends:
        found.warnings.append(
            f"{name}: a termination or truncation is set on {len(early_ends):,} step(s) before the end of "
            f"their episode, first at {early_ends[0]}. They are kept, and only a last step can terminate."
        )
    found.warnings.extend(_jump_warnings(name, episodes))
    return found


def _check_spaces(name: str, observed: gymnasium.Space, actions: gymnasium.Space) -> None:
    def check(space: gymnasium.Space, label: str) -> None:
        if isinstance(space, Dict):
            for key, entry in space.items():
                check(entry, f"{label}[{key!r}]")
        elif not isinstance(space, Box | Discrete | MultiBinary):
            raise InputError(
                f"{name}: {label} has the unsupported space {space}. Record it without that entry, or as a "
                "Box, Discrete, MultiBinary or a Dict of them."
            )

    check(observed, "observation")
    if not isinstance(actions, Box | Discrete):
        raise InputError(f"{name} has the unsupported action space {actions}. Record a Box or Discrete.")


def _jump_warnings(name: str, episodes: list[Recorded]) -> list[str]:
    """Images and Discrete entries are left out, as the size of their changes says little about resets."""
    leaves = [[x for x in jax.tree.leaves(episode.obs) if x.dtype.kind == "f"] for episode in episodes]
    if not leaves or not all(leaves):
        return []
    obs = [resets.sample_channels(np.hstack([x.reshape(len(x), -1) for x in each])) for each in leaves]
    starts = np.cumsum([0, *map(len, obs)])

    def where(row: int) -> str:
        episode = np.searchsorted(starts, row, "right") - 1
        return episodes[episode].where(row - starts[episode])

    changes = resets.Changes.of(np.concatenate(obs))
    first = np.isin(np.arange(starts[-1]), starts)
    fix = "record each episode separately"
    return resets.jump_warnings(name, changes, first, len(episodes) > 1, where, fix, can_cut=False)


def _recorded(name: str, episode: Any, config: DataConfig) -> Recorded:
    infos, steps, signals = episode.infos or {}, len(episode.rewards), {}
    for signal in SIGNALS:
        if keys := [key for key in config.names(signal) if key in infos]:
            values = np.asarray(infos[keys[0]], np.float32)
            if len(values) not in (steps, steps + 1):
                raise InputError(f"{name}, episode {episode.id}: infos[{keys[0]!r}] has {len(values)} rows.")
            reduce = np.min if signal == "clearance" else np.max
            signals[signal] = reduce(values.reshape(len(values), -1), 1)[len(values) - steps :]
        elif getattr(config, signal):
            raise InputError(f"{name}, episode {episode.id}: its infos lack {getattr(config, signal)!r}.")
    return Recorded(
        episode.observations,
        episode.actions,
        episode.rewards,
        bool(np.any(episode.terminations[-1:])),
        signals,
        int(episode.id),
        lambda step, number=episode.id: f"episode {number}, step {step}",  # type: ignore[misc]
    )


def write(
    folder: Path,
    dataset_id: str,
    spaces: tuple[gymnasium.Space, gymnasium.Space],
    episodes: Iterable[Recorded],
    about: dict[str, Any],
) -> None:
    require_extra("data", "Writing Minari datasets", "minari", "h5py")
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def buffer(number: int, episode: Recorded) -> Any:
        last = np.arange(len(episode.actions)) == len(episode.actions) - 1
        at_reset = {name: np.nan if name == "clearance" else 0 for name in episode.signals}
        return EpisodeBuffer(
            id=number,
            observations=episode.obs,
            actions=episode.actions,
            rewards=episode.rewards,
            terminations=last & episode.terminated,
            truncations=last & (not episode.terminated),
            infos={name: np.r_[at_reset[name], x].astype(np.float32) for name, x in episode.signals.items()},
        )

    # Minari stores images as JPEG by default, which is lossy.
    storage = MinariStorage.new((folder / "data").absolute(), *spaces, jpeg_encoding=False)
    storage.update_episodes(buffer(*each) for each in enumerate(episodes))
    own = {
        "dataset_id": dataset_id,
        "minari_version": minari.__version__,
        "wmplan": {"format": FORMAT} | about,
    }
    storage.update_metadata(own)
