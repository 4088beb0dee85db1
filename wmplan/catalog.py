"""Finds and reads the shipped tasks, agent presets and experiments."""

import re
import tomllib
from pathlib import Path

from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable

_PACKAGE = Path(__file__).parent
# A wheel carries the data folders inside the package; a checkout keeps them beside it.
ROOT = _PACKAGE / "_catalog" if (_PACKAGE / "_catalog").is_dir() else _PACKAGE.parent
MAX_TOML_BYTES = 1_000_000
_PYTHON_BOOL = re.compile(r"^([^#=\n]+=[ \t]*)(True|False)\b", re.MULTILINE)


def files(folder: str) -> dict[str, Path]:
    """The TOML files in `agents` or `experiments`, by name."""
    return {path.stem: path for path in sorted((ROOT / folder).glob("*.toml"))}


def read_toml(path: Path) -> RawTable:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes for a TOML file.")
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(_PYTHON_BOOL.sub(lambda match: match[1] + match[2].lower(), text))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not table:  # most likely a failed save, and the defaults would run in its place unnoticed
        raise InputError(f"{path} holds no settings.")
    return table
