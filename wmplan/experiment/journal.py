"""Saves an agent's episodes as they end, so that an assessment which stops does not play them again."""

import io
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from wmplan.core import npz
from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import Driver, Params
from wmplan.runs.folder import RunFolder, write_bytes

FORMAT = 2


class Journal:
    """A file for each episode, named by its seed. The caller vouches that the agent is the same."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __len__(self) -> int:
        return len(list(self._folder.glob("*.npz")))

    def play(self, driver: Driver, params: Params, episode_seeds: Iterable[int]) -> Iterator[Episode]:
        """As `driver.play`, which is given only the episodes that are not saved."""
        RunFolder(self._folder).created()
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
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, episode: Episode) -> None:
        own = {"actions": episode.actions, "plans": episode.plans, "env_steps": episode.env_steps}
        np.savez_compressed(file := io.BytesIO(), format=FORMAT, **own, **episode.rows._asdict())  # type: ignore[arg-type]
        write_bytes(self._folder / f"{episode.seed}.npz", file.getvalue())

    def _read(self, index: int, seed: int) -> Episode | None:
        """None if it is absent, damaged or of another format. It is then played again."""
        try:
            with npz.open_npz(self._folder / f"{seed}.npz") as (arrays, _):
                if arrays["format"] != FORMAT:
                    return None
                rows = Step._make(arrays[name] for name in Step._fields)
                return Episode(
                    index, seed, rows, arrays["actions"], int(arrays["env_steps"]), arrays["plans"]
                )
        except (*npz.ERRORS, KeyError):
            return None
