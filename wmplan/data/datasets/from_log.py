"""A CSV or Parquet log as episodes. Its rows are laid out as D4RL's."""

from pathlib import Path

import numpy as np

from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS, Dataset, Rows
from wmplan.data.logs.log import Log, carried_forward, read_log
from wmplan.data.logs.source import folded

_LIKELY_ROLES = ("action", "episode", "done", "truncated", "timeout")


def _role(log: Log, config: DataConfig, role: str) -> list[str]:
    usual = [name for name in log.columns if folded(name) in config.names(role)]
    return log.named([getattr(config, role)]) or usual[:1]


def read(path: Path, config: DataConfig) -> Dataset:
    log = read_log(path, config, "data.")
    roles = {
        role: names[0] for role in ("reward", "terminal", *SIGNALS) if (names := _role(log, config, role))
    }
    actions, warnings = log.named(config.actions), list(log.warnings)
    observed = log.named(config.observations) or [
        n for n in log.columns if n not in (*actions, *roles.values())
    ]
    if not observed:
        raise log.source.error("no column is left to be an observation.")
    if not config.observations and (
        odd := [name for name in observed if folded(name).startswith(_LIKELY_ROLES)]
    ):
        raise log.source.error(
            "by its name this is no observation. Give it a role (data.actions, data.episode, data.terminal), "
            "put it in data.ignore, or list the observations in data.observations.",
            odd[0],
        )

    def events(role: str) -> np.ndarray:
        """An empty cell means that nothing happened."""
        return np.nan_to_num(log.columns[roles[role]]) if role in roles else np.zeros(len(log))

    terminals = events("terminal") != 0
    groups = log.episodes if config.episode else np.cumsum(np.r_[False, terminals[:-1]])
    step = log.usual_step(round(len(log) * (1 - config.validation - config.test)))
    first = log.starts(step) | (np.diff(groups, prepend=-1) != 0)
    values = log.table(observed + actions)
    # No action is taken at an episode's last row, so none is missing there.
    empty = (
        np.isnan(values[:, : len(observed)]).sum() + np.isnan(values[:-1][~first[1:], len(observed) :]).sum()
    )
    if empty:
        warnings.append(f"{path}: {empty:,} empty cell(s) take the last value before them in their episode.")
    values = carried_forward(values, groups)
    whole = ~np.isnan(values).any(1)
    if not whole.any():
        raise log.source.error("no episode has a value in every column.")
    first[1:] |= ~whole[:-1]  # an episode starts once all its columns have had a value
    obs, acted = np.hsplit(values, [len(observed)])
    signals = {name: log.columns[roles[name]] if name == "clearance" else events(name) for name in roles}
    rewards = signals.pop("reward", None)
    signals.pop("terminal", None)
    episodes = Rows(obs, acted, rewards, terminals, signals).episodes(
        first, groups, lambda i: f"row {log.rows[i]}"
    )
    return Dataset(str(path), episodes, bool(groups.any()), None, None, observed, actions, warnings)
