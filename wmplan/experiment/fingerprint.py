"""What stored results depend on besides their config: the env, and the user's planner and model.

Each is judged by what it does. Its source code decides only where that is unclear, as on other hardware.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from wmplan.config.schema import Config
from wmplan.core import npz
from wmplan.core.episode import Episode
from wmplan.core.errors import InputError
from wmplan.core.sources import SCENE_FILES, source_digest
from wmplan.envs.environment import Environment
from wmplan.experiment import checks
from wmplan.experiment.components import training_environment
from wmplan.experiment.responses import Response, responses
from wmplan.rollout.recording import Match, Recording, most_telling, replay
from wmplan.runs.folder import RunFolder, replacing
from wmplan.runs.migrations import check_format

FORMAT = 1
FILE = "fingerprint.npz"
_HARDWARE = 1e-2  # by which another device may change a response, as a share of its size


@dataclass
class Sources:
    """Digests of the user's source code."""

    env: str
    parts: dict[str, str]  # by `module:object`
    scored_with: str | None = None  # of all that the config names; None until the run is scored


@dataclass
class RunFingerprint:
    sources: Sources
    responses: dict[str, Response]
    on_device: bool  # such episodes do not repeat to the bit, so none is recorded
    recordings: list[Recording] = field(default_factory=list)

    @classmethod
    def take(cls, config: Config, environment: Environment, with_model: bool = True) -> "RunFingerprint":
        """It has no episodes yet."""
        found = responses(config, environment.spec, with_model)
        sources = Sources(_env_source(config, environment), {name: source_digest(name) for name in found})
        return cls(sources, found, environment.on_device)

    def add(self, episodes: Iterable[Episode]) -> None:
        if not self.on_device:
            whole = (episode for episode in episodes if not episode.diverged)
            self.recordings = most_telling([*self.recordings, *map(Recording.of, whole)])

    def what_changed(self, now: "RunFingerprint", config: Config, environment: Environment) -> str | None:
        """Such as "the env 'gym:Pendulum-v1'". `environment` is the one in which episodes were recorded."""
        for name in sorted(self.responses.keys() & now.responses.keys()):
            match = _compare(self.responses[name], now.responses[name])
            if _counts_as_changed(match, self.sources.parts[name], now.sources.parts[name]):
                return f"the code behind {name!r}"
        if not environment.has_env:
            return None
        match = Match.UNCLEAR
        if self.recordings and not now.on_device:
            with closing(environment.make_envs()) as envs:
                match = replay(envs, self.recordings, config.env.action_repeat)
        is_changed = _counts_as_changed(match, self.sources.env, now.sources.env)
        return f"the env {config.env.id!r}" if is_changed else None

    def write(self, path: Path) -> None:
        header = _Header(FORMAT, self.sources, self.on_device, [own.seed for own in self.recordings])
        arrays = {"header": np.frombuffer(msgspec.json.encode(header), np.uint8)}
        for index, name in enumerate(self.sources.parts):
            arrays[f"response-{index}"] = self.responses[name]
        for index, recording in enumerate(self.recordings):
            arrays[f"actions-{index}"] = recording.actions
            arrays[f"rows-{index}"] = recording.rows
        with replacing(path) as partial:
            np.savez_compressed(partial, **arrays)  # type: ignore[arg-type]

    @classmethod
    def read(cls, path: Path) -> "RunFingerprint | None":
        """None if there is none, as in the folders of earlier versions."""
        RunFolder(path.parent).check(path.name)
        if not path.exists():
            return None
        with npz.open_npz(path) as (arrays, _):
            check_format(path, msgspec.json.decode(arrays["header"].tobytes())["format"], FORMAT)
            header = msgspec.json.decode(arrays["header"].tobytes(), type=_Header)
            found = {name: arrays[f"response-{index}"] for index, name in enumerate(header.sources.parts)}
            recordings = [
                Recording(seed, arrays[f"actions-{index}"], arrays[f"rows-{index}"])
                for index, seed in enumerate(header.seeds)
            ]
        return cls(header.sources, found, header.on_device, recordings)


class _Header(msgspec.Struct):
    format: int
    sources: Sources
    on_device: bool
    seeds: Sequence[int]  # of the recordings


def _env_source(config: Config, environment: Environment) -> str:
    digest = source_digest(config.env.id)
    if digest and environment.task_env:
        scene = b"".join((environment.task_env.task.folder / name).read_bytes() for name in SCENE_FILES)
        digest += hashlib.sha256(scene).hexdigest()[:16]
    return digest


def _compare(then: Response, now: Response) -> Match:
    if np.array_equal(then, now, equal_nan=True):
        return Match.SAME
    is_near = then.shape == now.shape and np.allclose(then, now, _HARDWARE, _HARDWARE, equal_nan=True)
    return Match.UNCLEAR if is_near else Match.CHANGED


def _counts_as_changed(match: Match, source_then: str, source_now: str) -> bool:
    return match is Match.CHANGED or (match is Match.UNCLEAR and source_then != source_now)


def resumed(folder: RunFolder, config: Config, environment: Environment) -> RunFingerprint:
    """The fingerprint to go on with. Refuses a run whose env, planner or model has changed."""
    now = RunFingerprint.take(config, environment)
    if then := RunFingerprint.read(folder.path / FILE):
        if changed := then.what_changed(now, config, training_environment(config, environment)):
            raise InputError(
                f"{folder.path} cannot be resumed, since {changed} has changed: its results would mix the "
                "old with the new. Undo the change, or start anew with another --out."
            )
        now.recordings = then.recordings
        now.sources.scored_with = then.sources.scored_with
    return now


def has_current_scores(folder: RunFolder, config: Config, environment: Environment) -> bool:
    """For a sweep, which skips finished runs. Refuses as resuming does.

    False if code of the user's was edited in a way that only scoring again can show, such as a policy's.
    """
    if environment.data and (summary := folder.read_json("summary.json")):
        checks.check_same_data(folder.path, summary["data"]["digest"], environment.data)
    if not ((folder.path / FILE).exists() and folder.checkpoints.exists()):
        return True
    return resumed(folder, config, environment).sources.scored_with in (None, source_digest(config))
