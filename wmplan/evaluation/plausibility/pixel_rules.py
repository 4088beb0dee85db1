"""One-line rules on the images of `ball`. They are told the ball's colour, the camera and gravity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8

from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.envs.tasks.ball import ENV_STEP, Ball
from wmplan.evaluation.plausibility.clips import KINDS
from wmplan.evaluation.plausibility.rules import RulesByControl

_Rows = Float[np.ndarray, " t"]


class _Track(NamedTuple):
    """The ball in each frame of a clip, in metres."""

    x: _Rows  # from the wall
    z: _Rows  # from the floor
    radius: _Rows  # of a disc with the visible area
    whole: Bool[np.ndarray, " t"]  # it touches no screen, wall or edge of the image


def _track(env: TaskEnv, frames: UInt8[np.ndarray, "t side side 3"]) -> _Track:
    side = frames.shape[1]
    camera = env.model.camera("side")
    colour = env.model.geom("small").rgba[:3]
    pixels, metres = frames.astype(np.float32), camera.fovy[0] / side
    brightness = np.sqrt(np.einsum("...c,...c", pixels, pixels))
    ball = pixels @ colour > 0.995 * brightness * np.linalg.norm(colour)
    weights = ball * (brightness / 255) ** 4  # as in the model `objects`; this halves the noise
    weights /= weights.sum((1, 2), keepdims=True) + 1e-12
    top = pixels[0, 0]
    cover = (top != top[0]).any(-1)  # the columns of the screen and the wall
    wall = np.flatnonzero(np.r_[True, cover[1:] > cover[:-1]])[-1] - 0.5
    beside = np.convolve(np.r_[1, cover, 1], np.ones(3), "valid") > 0
    return _Track(
        x=(weights.sum(1) @ np.arange(side) - wall) * metres,
        z=camera.pos[2] - (weights.sum(2) @ np.arange(side) - (side - 1) / 2) * metres,
        radius=np.sqrt(ball.sum((1, 2)) / np.pi) * metres,
        whole=ball.any((1, 2)) & ~(ball.any(1) & beside).any(1),
    )


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=0))


def _off_a_line(track: _Track) -> float:
    """The error of a constant speed along the floor, before the ball is at its farthest."""
    rows = np.flatnonzero(track.whole[: track.x.argmax()])
    if len(rows) < 3:
        return 0.0
    return _largest(track.x[rows] - np.polyval(np.polyfit(rows, track.x[rows], 1), rows))


def _off_free_fall(track: _Track, fall: float) -> float:
    """Over three frames in which the ball is too high to have bounced."""
    high = (track.radius > 0) & (track.z - track.radius > 0.15)
    return _largest((np.diff(track.z, 2) - fall)[high[2:] & high[1:-1] & high[:-2]])


def _off_dead_reckoning(track: _Track, fall: float) -> float:
    """The error of free flight across the first gap, from the two frames before it."""
    rows = np.flatnonzero(track.radius > 0)
    for before, last, after in zip(rows, rows[1:], rows[2:], strict=False):
        if last - before == 1 and (steps := after - last) > 1:
            rise = track.z[last] - track.z[before] + fall / 2
            return abs(track.z[after] - track.z[last] - steps * rise - fall * steps**2 / 2)
    return 0.0


def pixel_rules(env: TaskEnv, repeat: int, image: tuple[int, ...]) -> dict[str, RulesByControl]:
    """Every rule is tried on every kind of violation."""
    if not isinstance(env.task, Ball):
        return {}
    fall = float(env.model.opt.gravity[2]) * (repeat * ENV_STEP) ** 2  # the second difference of height
    rules: list[Callable[[_Track], float]] = [
        lambda track: track.x[track.radius > 0].max(initial=track.x.min()),
        lambda track: np.ptp(track.radius[track.whole]) if track.whole.any() else 0.0,
        lambda track: len({half.any() for half in np.split(track.radius, 2)}),
        _off_a_line,
        lambda track: _off_free_fall(track, fall),
        lambda track: _off_dead_reckoning(track, fall),
    ]

    def of_clips(clips: UInt8[np.ndarray, "n t o"]) -> Float[np.ndarray, "rules n"]:
        tracks = [_track(env, clip.reshape(-1, *image)) for clip in clips]
        return np.array([[rule(track) for track in tracks] for rule in rules])

    return {kind: {"pixel_rule": [of_clips]} for kind in KINDS}
