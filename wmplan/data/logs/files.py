"""Opens a log as text, whether it is plain, compressed or a workbook, within the size limits."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow

from wmplan.core.errors import InputError
from wmplan.data.logs.source import Source

MAX_UNPACKED_BYTES = 10**9
_UNREADABLE = (OSError, EOFError, LookupError, ValueError, RuntimeError, csv.Error, pyarrow.ArrowException)
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".tar", ".tgz", ".7z", ".rar"}


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the log itself.")
        return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Path], io.BufferedIOBase | IO[bytes]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda path: pyarrow.input_stream(path, compression="zstd"),
    ".lz4": lambda path: pyarrow.input_stream(path, compression="lz4"),
}


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turns the errors of decoders and parsers into refusals."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise encoding_error(source) from None
    except _UNREADABLE + _DAMAGED_ARCHIVE as error:
        raise source.error(f"it cannot be read: {str(error).strip()}") from None


def encoding_error(source: Source) -> InputError:
    return source.error(
        f"it is not {source.options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
        f"encoding with {source.option('encoding')}: cp1252, shift_jis, gbk, utf-16, or utf-16-le or "
        "utf-16-be for UTF-16 without a byte order mark. A compressed file or a workbook needs its usual "
        "suffix, such as .gz or .xlsx."
    )


def check_format(source: Source) -> None:
    """Refuses a format that is not read, and a compressed file that unpacks to more than the limit."""
    suffix = source.path.suffix.lower()
    inner = Path(source.path.stem).suffix.lower() if suffix in _DECOMPRESSORS else ""
    if suffix in _OTHER_FORMATS or inner in {*_OTHER_FORMATS, ".xlsx", ".parquet"}:
        raise source.error(f"{inner}{suffix} files are not read. Unpack it, or save it as CSV or .xlsx.")
    if suffix in _DECOMPRESSORS:
        # Not every format records its unpacked size, so the bytes are counted.
        with _DECOMPRESSORS[suffix](source.path) as stream:
            size = 0
            while block := stream.read(2**20):
                if (size := size + len(block)) > MAX_UNPACKED_BYTES:
                    raise source.error(
                        f"it unpacks to over the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB for a compressed "
                        "log. Unpack it or split it."
                    )


@contextmanager
def open_text(source: Source, sheet: bytes | None = None) -> Iterator[IO[str]]:
    """`sheet` is a workbook's table as UTF-8 CSV, and is read in place of the file."""
    if sheet is not None:
        yield io.TextIOWrapper(io.BytesIO(sheet), "utf-8")
        return
    decompress = _DECOMPRESSORS.get(source.path.suffix.lower())
    with decompress(source.path) if decompress else source.path.open("rb") as stream:
        yield io.TextIOWrapper(stream, source.options.encoding)  # type: ignore[type-var]
