"""NumPy archives from users: nothing is unpickled, and sizes are known before anything is unpacked."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

ERRORS = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)  # of a damaged file


@contextmanager
def open_npz(path: Path) -> Iterator[tuple[Any, dict[str, int]]]:
    """The arrays by key, and the bytes of each."""
    with zipfile.ZipFile(path) as archive:
        sizes = {info.filename.removesuffix(".npy"): info.file_size for info in archive.infolist()}
    with np.load(path, allow_pickle=False) as arrays:
        yield arrays, sizes
