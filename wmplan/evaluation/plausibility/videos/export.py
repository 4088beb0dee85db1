"""`wmplan pairs`: a MuJoCo task's violation pairs, as video files with an index."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from wmplan.config.loading import load_env_config
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, RunError, unknown
from wmplan.data.logs.options import split_names
from wmplan.envs.registry import make_environment
from wmplan.evaluation.plausibility.axis import simulated_makers
from wmplan.evaluation.plausibility.ball import HALF
from wmplan.evaluation.plausibility.clips import kind_generator
from wmplan.evaluation.plausibility.videos.index import FORMAT, INDEX, VIDEOS
from wmplan.evaluation.plausibility.videos.results import ExportedPairs
from wmplan.evaluation.video.opencv import cv2
from wmplan.runs.folder import RunFolder, replacing

_MAX_BYTES = 2e9  # the frames of one kind of violation are held in memory at once
_FRAMES_PER_SECOND = 15


def _write_video(path: Path, frames: UInt8[np.ndarray, "t h w 3"]) -> None:
    """Neither codec looks ahead, so twins stay identical up to their event."""
    codec = cv2.VideoWriter.fourcc(*("FFV1" if path.suffix == ".mkv" else "mp4v"))
    with replacing(path) as partial:
        writer = cv2.VideoWriter(
            str(partial), cv2.CAP_FFMPEG, codec, _FRAMES_PER_SECOND, frames.shape[2:0:-1]
        )
        for frame in frames:
            writer.write(np.ascontiguousarray(frame[..., ::-1]))
        writer.release()
        if not partial.is_file():
            raise RunError(f"Cannot write {path}.")


def pairs(
    out: str | Path,
    env: str = "ball",
    count: int = 50,
    *,
    kinds: str | Sequence[str] = (),
    size: int = 256,
    seed: int = 0,
    lossless: bool = False,
    quiet: bool = False,
) -> ExportedPairs:
    """Writes `count` pairs of each kind of violation, laid out as IntPhys 2 is.

    They are the first pairs that a run with this seed and an action repeat of 1 is scored on.
    """
    config = load_env_config({"id": env, "pixels": True, "image_size": size, "num_envs": 1})
    most = int(_MAX_BYTES / (4 * HALF * 3 * max(size, 1) ** 2))
    if not (1 <= count <= most and 0 <= seed < 2**32):
        raise InputError(f"--pairs must be 1 to {most:,} at this --size, and --seed 0 to 2^32.")
    folder = RunFolder(out)
    if any((folder.path / name).exists() for name in (INDEX, VIDEOS)):
        raise InputError(f"{folder.path} already holds clips. Choose another --out.")
    folder.check(INDEX)
    machine.configure_jax()
    if not (make_simulator := make_environment(config).make_simulator):
        raise InputError(
            f"{env!r} has no simulator whose state can be set. Name a MuJoCo task, such as ball."
        )
    rows = list[dict[str, object]]()
    result = ExportedPairs(folder=str(folder.path), pairs={}, not_applicable={})
    with closing(make_simulator()) as simulator:
        makers = simulated_makers(simulator)
        wanted = dict.fromkeys(split_names(kinds if isinstance(kinds, str) else list(kinds)) or makers)
        for kind in wanted.keys() - makers.keys():
            raise unknown("kind", kind, makers)
        RunFolder(folder.path / VIDEOS).writable()
        with progress.bar("Rendering pairs", len(wanted), quiet) as advance:
            for kind in wanted:
                make = makers[kind]
                made = make if isinstance(make, str) else make(kind_generator(seed, kind), count)
                advance()
                if isinstance(made, str):
                    result["not_applicable"][kind] = made
                    continue
                result["pairs"][kind], numbers = len(made.scene), Counter[int]()
                for i, scene in enumerate(made.scene.tolist()):
                    numbers[scene] += 1
                    for side, clips in ("Possible", made.possible), ("Impossible", made.impossible):
                        # A clip's name must not reveal whether it is the possible or the impossible one.
                        name = hashlib.sha256(f"{env} {seed} {kind} {i} {side}".encode()).hexdigest()[:16]
                        file = f"{VIDEOS}/c{name}.{'mkv' if lossless else 'mp4'}"
                        _write_video(folder.path / file, clips.frames[i].reshape(-1, size, size, 3))
                        rows.append(
                            {
                                "format": FORMAT,
                                "SceneIndex": f"{kind}-{scene}",
                                "name": f"c{name}",  # the letter keeps a spreadsheet from reading a number
                                "file_name": file,
                                "type": f"{numbers[scene]}_{side}",
                                "condition": kind,
                                "difficulty": "subtle" if made.subtle[i] else "gross",
                                "event_frame": clips.frames.shape[1] // 2,
                            }
                        )
    if not rows:
        raise InputError(f"{env!r} can show none of these: {'; '.join(result['not_applicable'].values())}.")
    folder.write_csv(INDEX, rows)
    return result
