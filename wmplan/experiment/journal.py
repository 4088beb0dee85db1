"""Saves an agent's episodes as they end, so that an assessment which stops does not play them again."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from wmplan.core import npz
from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import Driver, Params
from wmplan.runs import ledger
from wmplan.runs.folder import RunFolder, write_bytes
from wmplan.runs.ledger import Owner

FORMAT = 2


class Journal:
    """A file for each episode, named by its seed. The caller vouches that the agent is the same."""

    def __init__(self, folder: Path) -> None:
        self._folder = RunFolder(folder)

    def __len__(self) -> int:
        return len(self._folder.written("*.npz"))

    def check(self, episode_seeds: Iterable[int]) -> None:
        """Refuses if a file of the user's is where one of these episodes would be saved."""
        if self._folder.path.is_file():
            ledger.check(self._folder.path)
        for name in (f"{seed}.npz" for seed in episode_seeds):
            if ledger.owner(self._folder.path / name) is not Owner.EDITED:
                self._folder.check(name)

    def play(self, driver: Driver, params: Params, episode_seeds: Iterable[int]) -> Iterator[Episode]:
        """As `driver.play`, which is given only the episodes that are not saved."""
        self._folder.created()
        missing: list[tuple[int, int]] = []
        for index, seed in enumerate(episode_seeds):
            if episode := self._read(index, seed):
                yield episode
            else:
                missing.append((index, seed))
        for episode in driver.play(params, [seed for _, seed in missing]):
            self._write(episode)
            yield replace(episode, index=missing[episode.index][0])

    def clear(self) -> None:
        self._folder.clear("*.npz")

    def _write(self, episode: Episode) -> None:
        own = {"actions": episode.actions, "plans": episode.plans, "env_steps": episode.env_steps}
        np.savez_compressed(file := io.BytesIO(), format=FORMAT, **own, **episode.rows._asdict())  # type: ignore[arg-type]
        path = self._folder.path / f"{episode.seed}.npz"
        if ledger.owner(path) is Owner.EDITED:
            self._folder.keep_earlier(path.name)
        write_bytes(path, file.getvalue())

    def _read(self, index: int, seed: int) -> Episode | None:
        """None if it is absent, damaged or of another format. It is then played again."""
        path = self._folder.path / f"{seed}.npz"
        if ledger.owner(path) is not Owner.WMPLAN:
            return None
        try:
            with npz.open_npz(path) as (arrays, _):
                if arrays["format"] != FORMAT:
                    return None
                rows = Step._make(arrays[name] for name in Step._fields)
                return Episode(
                    index, seed, rows, arrays["actions"], int(arrays["env_steps"]), arrays["plans"]
                )
        except (*npz.ERRORS, KeyError):
            return None
