"""The images that an env observes itself, in any usual layout, as the one image that a run works with."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from jaxtyping import Int, Shaped, UInt8
from PIL import Image

from wmplan.core.errors import InputError
from wmplan.core.spec import Field
from wmplan.core.trees import tree_from_paths

SMALLEST_SIDE = 11  # SSIM's minimum; a smaller array is more likely a table of numbers than an image
_PIXEL_RANGES = (0, 255), (0, 1), (-1, 1)  # a Box with such bounds may be an image


class _Entry(NamedTuple):
    """One array in the observation."""

    path: tuple[str, ...]
    space: Any

    @property
    def name(self) -> str:
        return Field(self.path, 0).name

    @property
    def is_image(self) -> bool:
        space = self.space
        if not isinstance(space, spaces.Box) or len(space.shape) < 2:
            return False
        if not self.path and is_plain_image(space):
            return True
        return self.bounds in _PIXEL_RANGES and min(_frames(space.low).shape[1:3]) >= SMALLEST_SIDE

    @property
    def bounds(self) -> tuple[float, float]:
        if not self.path and is_plain_image(self.space):
            return 0, 255
        return float(self.space.low.min()), float(self.space.high.max())

    def read(self, observation: Any) -> UInt8[np.ndarray, "..."]:
        values = np.asarray(Field(self.path, 0).find(observation))
        is_uint8 = self.space.dtype == np.uint8
        if values.shape != self.space.shape or (is_uint8 and values.dtype != np.uint8):
            raise InputError(
                f"The env's {self.name} gave {values.dtype} of the shape {values.shape}. env.pixels needs a "
                f"{self.space.dtype} image of the shape {self.space.shape}, as its space says."
            )
        low, high = self.bounds
        if is_uint8 and high == 255:
            return values
        levels = np.rint((values - low) * (255 / (high - low)))
        if not ((levels >= 0) & (levels <= 255)).all():
            raise InputError(f"The env's {self.name} left the range of its space, {low:g} to {high:g}.")
        return levels.astype(np.uint8)

    def restored(self, levels: UInt8[np.ndarray, " n"]) -> np.ndarray:
        """The inverse of `read`."""
        low, high = self.bounds
        values = low + levels.astype(float) * (high - low) / 255
        return values.astype(self.space.dtype).reshape(self.space.shape)


class OwnImages:
    """Each frame of each image in an observation space. Other entries, such as states, are left out."""

    def __init__(self, space: spaces.Space | None) -> None:
        entries = list(_entries(space))
        self._own_order = [entry for entry in entries if entry.is_image]
        self._sorted = sorted(self._own_order, key=lambda entry: entry.path)  # by name, as states are
        self.left_out = [entry.name for entry in entries if not entry.is_image]
        self.size = sum(entry.space.low.size for entry in self._sorted)  # 0 if there is no image
        self.is_plain = is_plain_image(space)  # one frame, as [height width channels]

    @property
    def strip_shape(self) -> tuple[int, ...]:
        frames = [frame for entry in self._sorted for frame in _frames(entry.space.low)]
        if len({frame.shape for frame in frames}) > 1:
            raise InputError(
                "The env's images differ in size or channels, so they cannot be kept as they are. Add --set "
                "env.image_size=128 to tile them into one RGB image of that side."
            )
        height, width, channels = frames[0].shape
        return len(frames) * height, width, channels

    def strip(self, observation: Any) -> UInt8[np.ndarray, "frames*height width channels"]:
        """The frames one below the other, with every pixel kept."""
        return np.concatenate(self._read(observation))

    def tiled(self, observation: Any, size: int) -> UInt8[np.ndarray, "size size 3"]:
        """The frames in a grid, row by row."""
        frames = self._read(observation)
        columns = math.ceil(math.sqrt(len(frames)))
        width = size // columns
        height = size // math.ceil(len(frames) / columns)
        canvas = np.zeros((size, size, 3), np.uint8)
        for index, frame in enumerate(frames):
            row, column = divmod(index, columns)
            canvas[row * height :, column * width :][:height, :width] = resized(frame, height, width)
        return canvas

    @property
    def own_shape(self) -> tuple[int, ...]:
        """An array keeps its shape, and a Dict is flat."""
        first = self._sorted[0]
        return (self.size,) if first.path else first.space.shape

    def own_order(self) -> Int[np.ndarray, " size"]:
        """For each number of the env's images, in the order of its space, its place in the flat strip."""
        places = {}
        start = 0
        for entry in self._sorted:
            count = entry.space.low.size
            sources = _frames(np.arange(count).reshape(entry.space.shape)).ravel()
            places[entry.path] = start + np.argsort(sources)
            start += count
        return np.concatenate([places[entry.path] for entry in self._own_order])

    def from_strip(self, strip: UInt8[np.ndarray, " size"]) -> Any:
        """The env's own observation, without the entries that are left out."""
        ends = np.cumsum([entry.space.low.size for entry in self._own_order])
        parts = zip(self._own_order, np.split(strip[self.own_order()], ends[:-1]), strict=True)
        return tree_from_paths({entry.path: entry.restored(levels) for entry, levels in parts})

    def _read(self, observation: Any) -> list[UInt8[np.ndarray, "height width channels"]]:
        return [frame for entry in self._sorted for frame in _frames(entry.read(observation))]


def is_plain_image(space_or_array: Any) -> bool:
    shape: tuple[int, ...] = getattr(space_or_array, "shape", None) or ()
    return len(shape) == 3 and shape[2] in (1, 3) and space_or_array.dtype == np.uint8


def resized(
    frame: UInt8[np.ndarray, "h w c"], height: int, width: int
) -> UInt8[np.ndarray, "height width 3"]:
    image = Image.fromarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))
    return np.array(image.resize((width, height), Image.Resampling.BOX))


def _entries(space: Any, path: tuple[Any, ...] = ()) -> Iterator[_Entry]:
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from _entries(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from _entries(inner, (*path, index))
    else:
        yield _Entry(path, space)


def _frames(array: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "frames height width channels"]:
    """Channels come before or after the two sides. If they divide by three, they make RGB frames."""
    if array.ndim == 2:
        return array[None, :, :, None]
    *_, first, _, last = array.shape
    planes = np.moveaxis(array, -1, -3) if last in (1, 3) or last < first else array  # [... c height width]
    channels = 3 if planes.shape[-3] % 3 == 0 else 1
    return np.moveaxis(planes.reshape(-1, channels, *planes.shape[-2:]), 1, -1)
