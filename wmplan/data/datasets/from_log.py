"""A CSV or Parquet log as episodes. Its rows are laid out as D4RL's."""

from pathlib import Path

import msgspec
import numpy as np

from wmplan.data.datasets import boundaries, names, parquet_lists
from wmplan.data.datasets.columns import find_columns
from wmplan.data.datasets.episode_ids import with_reused_ids_split
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS, Dataset, Rows
from wmplan.data.logs.layout import find_layout
from wmplan.data.logs.log import Log, carried_forward, read_log
from wmplan.data.logs.options import split_names
from wmplan.data.logs.source import Source, folded


def _episode_column(path: Path, config: DataConfig) -> str:
    ignored = set(map(folded, split_names(config.ignore)))
    columns = [
        name for name in find_layout(Source(path, config, "data.")).names if folded(name) not in ignored
    ]
    return next(iter(names.with_role(columns, "episode")), "")


def _read_log(path: Path, config: DataConfig, has_lists: bool) -> Log:
    def read_with(options: DataConfig) -> Log:
        return parquet_lists.read_with_lists(path, options) if has_lists else read_log(path, options, "data.")

    if not config.episode:
        return read_with(config)
    # Episodes that share an id repeat times, so keep every row until they have been separated.
    whole = read_with(msgspec.structs.replace(config, repeated_times="keep"))
    log = with_reused_ids_split(whole) or whole
    if log.stamps is None or config.repeated_times == "keep":
        return log
    out_of_order = (log.stamps[1:] <= log.stamps[:-1]) & (np.diff(log.episodes) == 0)
    if not out_of_order.any():
        return log
    if log is whole:
        return read_with(config)
    raise log.source.error(
        "the time is repeated within an episode, and episode ids are reused. Give each episode an id of its "
        "own, or set data.repeated_times to keep.",
        row=log.rows[out_of_order.argmax() + 1],
    )


def read(path: Path, config: DataConfig) -> Dataset:
    has_lists = parquet_lists.has_lists(path)
    lists_observations = bool(config.observations) and not has_lists
    if not (config.episode or lists_observations):
        config = msgspec.structs.replace(config, episode=_episode_column(path, config))
    log = _read_log(path, config, has_lists)
    observed, successors, actions, roles = find_columns(log, config, has_lists)

    def events(name: str) -> np.ndarray:
        """An empty cell means that nothing happened."""
        return np.nan_to_num(log.columns[name])

    def where(row: int) -> str:
        return f"row {log.rows[row]}"

    values, width = log.table(observed + actions), len(observed)
    step = log.usual_step(round(len(log) * (1 - config.validation - config.test)))
    table = boundaries.Table(
        str(path),
        values[:, :width],
        log.table(successors) if successors else None,
        [boundaries.Flag(name, role, events(name)) for name, role in roles.flags.items()],
        where,
        ids=log.episodes if config.episode else None,
        pauses=log.starts(step),
        no_action=np.isnan(values[:, width:]).all(1) if actions else None,
        complete=lists_observations,
    )
    optional = lists_observations and not config.next_observations
    first, groups, terminals, next_obs, notes = boundaries.find(
        table, config, ",".join(successors) * optional
    )
    warnings = log.warnings + notes
    if next_obs is not None:  # The successor of the row before may have a value that this row lacks.
        gaps = np.isnan(values[1:, :width]) & ~first[1:, None]
        values[1:, :width][gaps] = next_obs[:-1][gaps]
    # An episode's last action is unused without a next observation, so it may be empty.
    acts = np.r_[~first[1:], False] | (next_obs is not None and ~np.isnan(next_obs).any(1))
    if empty := np.isnan(values[:, :width]).sum() + np.isnan(values[acts, width:]).sum():
        warnings.append(f"{path}: {empty:,} empty cell(s) take the last value before them in their episode.")
    values = carried_forward(values, groups)
    whole = ~np.isnan(values).any(1)
    if not whole.any():
        raise log.source.error("no episode has a value in every column.")
    first[1:] |= ~whole[:-1]  # An episode starts once all its columns have had a value.
    if next_obs is not None:
        next_obs[~whole] = np.nan
    signals = {
        role: log.columns[name] if role == "clearance" else events(name)
        for role, name in roles.values.items()
        if role in SIGNALS
    }
    rewards = events(roles.values["reward"]) if "reward" in roles.values else None
    rows = Rows(values[:, :width], values[:, width:], rewards, terminals, signals, next_obs)
    episodes = rows.episodes(first, groups, where)
    return Dataset(str(path), episodes, bool(groups.any()), None, None, observed, actions, warnings)
