"""Finds, decodes and validates the clips in a folder."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from wmplan.core import npz
from wmplan.core.errors import InputError
from wmplan.evaluation.video.clip import MAX_FRAMES, MIN_FRAMES, MIN_SIDE, Clip, Pair
from wmplan.evaluation.video.opencv import cv2
from wmplan.evaluation.video.synchronise import Rates, synchronised
from wmplan.evaluation.video.timing import GIF_TICK_MS, from_delays
from wmplan.runs.folder import EARLIER

MAX_CLIPS = 20_000
MAX_BYTES = 10**9  # of one decoded clip
_ANIMATIONS, _STILLS = (".gif", ".webp", ".png", ".apng"), (".png", ".jpg", ".jpeg", ".webp", ".bmp")
_VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm")
_SUFFIXES = (".npy", ".npz", *_ANIMATIONS, *_VIDEOS)
_IGNORED = (".txt", ".json", ".csv", ".md", ".db", ".ini", ".html")


def _visible(folder: Path) -> list[Path]:
    """The entries that are not hidden, in natural order: frame2 comes before frame10."""
    paths = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))


def clips_in(folder: Path) -> dict[str, Path]:
    """The key is the name without its suffix, so that a.mp4 matches a.npy."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of clips.")
    found: dict[str, Path] = {}
    for path in _visible(folder):
        if path.name == EARLIER and path.is_dir() and any(path.glob("[0-9]*/")):
            continue  # results were written beside the clips
        if path.is_dir() or path.suffix.lower() not in _IGNORED:
            name = path.name if path.is_dir() else path.stem
            if found.setdefault(name, path) != path:
                raise InputError(f"{found[name]} and {path} have the same name. Keep one.")
    if not 0 < len(found) <= MAX_CLIPS:
        raise InputError(f"{folder} holds {len(found):,} clips; between 1 and {MAX_CLIPS:,} are needed.")
    return found


def matched(folders: list[Path]) -> dict[str, list[Path]]:
    """For each clip's name, its file in every folder."""
    listed = [clips_in(folder) for folder in folders]
    unmatched = [
        str(path) for own in listed for name, path in own.items() if not all(name in x for x in listed)
    ]
    _refuse("have no match in the other folder", unmatched)
    return {name: [own[name] for own in listed] for name in listed[0]}


def check_comparable(clips: dict[str, list[Path]], rates: Rates) -> None:
    """Reads every file before scoring starts, so that a bad one does not fail a long job near its end."""
    unreadable, unclear = dict[Path, str](), list[str]()
    for name, paths in clips.items():
        read = []
        for path in paths:
            try:
                read.append(read_clip(path))
            except InputError as error:
                unreadable[path] = str(error)
        if not unreadable:
            try:
                synchronised(Pair(name, read[0], read[1], read[2:]), rates)
            except InputError as error:
                unclear.append(f"{paths[0]}: {error}")
    _refuse("cannot be read", [unreadable[path] for path in sorted(unreadable)])
    _refuse("cannot be compared at equal times", unclear)


def _refuse(why: str, problems: list[str]) -> None:
    if problems:
        more = f"\n  and {len(problems) - 20} more" * (len(problems) > 20)
        raise InputError(f"{len(problems)} clip(s) {why}:\n  " + "\n  ".join(problems[:20]) + more)


def read_clip(path: Path) -> Clip:
    try:
        return _checked(_decoded(path))
    except (*npz.ERRORS, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {error}") from None


def _decoded(path: Path) -> Clip:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _stacked(_still(file) for file in _visible(path) if file.suffix.lower() in _STILLS)
    if suffix == ".npy":
        _check_size(path.stat().st_size)
        return Clip(np.array(np.lib.format.open_memmap(path, "r")))
    if suffix == ".npz":
        with npz.open_npz(path) as (arrays, sizes):
            _check_size(sum(sizes.values()))
            if "frames" not in arrays and len(arrays) != 1:
                raise ValueError("it has no array named 'frames'.")
            frames = arrays["frames" if "frames" in arrays else arrays.files[0]]
            return Clip(frames, arrays.get("depth"), arrays.get("clearance"))
    if suffix not in _SUFFIXES:
        raise ValueError(f"a clip is a folder of images, or one of {', '.join(_SUFFIXES)}.")
    return _animation(path) if suffix in _ANIMATIONS else _video(path)


def _still(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        if image.mode.startswith(("I", "F")):
            raise ValueError(f"{path.name} has more than 8 bits a channel.")
        return np.asarray(image.convert("RGB"))


def _animation(path: Path) -> Clip:
    delays: list[float] = []

    def frames(image: Image.Image) -> Iterator[np.ndarray]:
        for frame in ImageSequence.Iterator(image):
            yield np.asarray(frame.convert("RGB"))
            delays.append(frame.info.get("duration") or 0)

    with Image.open(path) as image:
        stored = _stacked(frames(image))
        return _timed(stored, np.array(delays, float), GIF_TICK_MS if image.format == "GIF" else 1)


def _video(path: Path) -> Clip:
    starts: list[float] = []  # ms

    def frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
        while (read := capture.read())[0]:
            starts.append(capture.get(cv2.CAP_PROP_POS_MSEC))
            yield read[1][..., ::-1]

    with path.open("rb") as file:  # given a path, FFmpeg would follow a playlist that is named as a video
        capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        try:
            stated_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            stated_rate = capture.get(cv2.CAP_PROP_FPS)
            stored = _stacked(frames(capture))
        finally:
            capture.release()
    if stated_rate <= 0:
        return stored
    period = 1000 / stated_rate
    delays = np.diff(starts)
    delays = np.append(delays, min(delays, default=period))  # the last frame has none of its own
    # Containers round their timestamps, and some have none for the last frames.
    if np.abs(delays - period).max() <= 1 or delays.min() <= 0:
        delays[:] = period
    count = delays.sum() / period  # of a video whose rate varies, the stated count follows from its length
    if max(count, len(starts)) < 0.9 * stated_count - 1:  # some containers only estimate their length
        raise ValueError(f"only {len(starts)} of its {stated_count:.0f} frames can be decoded.")
    return _timed(stored, delays, tick=0)


def _timed(stored: Clip, delays: np.ndarray, tick: float) -> Clip:
    """Restores the equal frames that an encoder merged."""
    timing = from_delays(delays, tick, MAX_FRAMES)
    if timing is None or timing.repeats.max() == 1:
        return Clip(stored.frames, timing=timing)
    _check_size(int(timing.repeats.sum()) * stored.frames[0].nbytes)
    return Clip(stored.frames.repeat(timing.repeats, axis=0), timing=timing)


def _stacked(frames: Iterable[np.ndarray]) -> Clip:
    found: list[np.ndarray] = []
    for frame in frames:
        found.append(frame)
        _check_size(len(found) * frame.nbytes, len(found))
        if frame.shape != found[0].shape:
            raise ValueError(f"frame {len(found)} has another size than the first.")
    if not found:
        raise ValueError("no frame can be decoded.")
    return Clip(np.stack(found))


def _check_size(size: int, frames: int = 0) -> None:
    if size > MAX_BYTES or frames > MAX_FRAMES:
        raise ValueError(f"it is over the limit of {MAX_FRAMES:,} frames or {MAX_BYTES / 1e9:g} GB decoded.")


def _checked(clip: Clip) -> Clip:
    frames = clip.frames[..., None] if clip.frames.ndim == 3 else clip.frames
    if frames.ndim != 4 or frames.shape[3] not in (1, 3, 4) or min(frames.shape[1:3]) < MIN_SIDE:
        raise ValueError(
            f"it has the shape {clip.frames.shape}, not (frames, height, width, 3) with sides of {MIN_SIDE} "
            "or more."
        )
    if len(frames) < MIN_FRAMES:
        raise ValueError(f"it has {len(frames)} frame(s), and {MIN_FRAMES} are needed.")
    _check_size(0, len(frames))
    peak = {"f": 1, "u": 255, "i": 255}.get(frames.dtype.kind)
    if not peak or not 0 <= frames.min() <= frames.max() <= peak:
        raise ValueError("its pixels must be integers from 0 to 255, or floats from 0 to 1.")
    frames = (255 * frames.astype(np.float32)).round() if peak == 1 else frames
    depth, clearance = (
        None if x is None else np.asarray(x, np.float32) for x in (clip.depth, clip.clearance)
    )
    for name, values, shape in ("depth", depth, frames.shape[:3]), ("clearance", clearance, frames.shape[:1]):
        if values is not None and (values.shape != shape or not np.isfinite(values).all()):
            raise ValueError(f"its {name!r} must be finite and have the shape {shape}.")
    rgb = np.ascontiguousarray(np.broadcast_to(frames[..., :3], (*frames.shape[:3], 3)), np.uint8)
    return Clip(rgb, depth, clearance, clip.timing)
