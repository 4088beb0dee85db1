"""Saves an agent's episodes as they end, so that an assessment which stops does not play them again."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from wmplan.core import npz
from wmplan.core.episode import GOAL_KINDS, Episode, Goal, Step
from wmplan.core.protocols import Driver, Params
from wmplan.experiment.assessment.stamps import AgentStamper, Entry
from wmplan.runs import ledger
from wmplan.runs.folder import RunFolder, write_bytes
from wmplan.runs.ledger import Owner

FORMAT = 3  # earlier ones do not say which agent played, so their episodes are played again
_STAMP = "stamp-"


class Journal:
    """A file for each episode, named by its seed."""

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

    def open(self, stamper: AgentStamper) -> str | None:
        """Comes before `play`. If anything has changed, it drops every episode and returns what that is."""
        self._stamper = stamper
        seeds = [int(Path(name).stem) for name in self._folder.written("*.npz")]
        unreadable = [f"{seed}.npz" for seed in seeds if not self._read(0, seed)]
        self._folder.delete(*unreadable)
        changed = stamper.what_changed(entry for seed in seeds if (entry := self._read(0, seed)))
        if changed:
            self.clear()
        return changed

    def play(self, driver: Driver, params: Params, episode_seeds: Iterable[int]) -> Iterator[Episode]:
        """As `driver.play`, which is given only the episodes that are not saved."""
        self._folder.created()
        missing: list[tuple[int, int]] = []
        for index, seed in enumerate(episode_seeds):
            if entry := self._read(index, seed):
                yield entry.episode
            else:
                missing.append((index, seed))
        for episode in driver.play(params, [seed for _, seed in missing]):
            self._write(episode)
            yield replace(episode, index=missing[episode.index][0])

    def clear(self) -> None:
        self._folder.clear("*.npz")

    def _write(self, episode: Episode) -> None:
        arrays = {"actions": episode.actions, "plans": episode.plans, "env_steps": episode.env_steps}
        arrays |= episode.rows._asdict()
        if episode.goal:
            arrays |= {"goal": episode.goal.obs, "goal_kind": GOAL_KINDS.index(episode.goal.kind)}
        arrays |= {_STAMP + name: array for name, array in self._stamper.stamp(episode).items()}
        np.savez_compressed(file := io.BytesIO(), format=FORMAT, **arrays)  # type: ignore[arg-type]
        path = self._folder.path / f"{episode.seed}.npz"
        if ledger.owner(path) is Owner.EDITED:
            self._folder.keep_earlier(path.name)
        write_bytes(path, file.getvalue())

    def _read(self, index: int, seed: int) -> Entry | None:
        """None if it is absent, damaged or of another format. It is then played again."""
        path = self._folder.path / f"{seed}.npz"
        if ledger.owner(path) is not Owner.WMPLAN:
            return None
        try:
            with npz.open_npz(path) as (arrays, _):
                if arrays["format"] != FORMAT:
                    return None
                rows = Step._make(arrays[name] for name in Step._fields)
                steps = int(arrays["env_steps"])
                stamp = {key.removeprefix(_STAMP): arrays[key] for key in arrays if key.startswith(_STAMP)}
                goal = (
                    Goal(arrays["goal"], GOAL_KINDS[int(arrays["goal_kind"])]) if "goal" in arrays else None
                )
                return Entry(
                    Episode(index, seed, rows, arrays["actions"], steps, arrays["plans"], goal), stamp
                )
        except (*npz.ERRORS, KeyError):
            return None
