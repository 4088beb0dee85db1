"""Reads the examples out of the README and the pages under docs/."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
GENERATED = ROOT / "docs" / "api.md"  # it holds signatures, and no examples
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if path != GENERATED
}
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_OLDER_FORMAT = re.compile(r"^#+ Format \d+\n.*?(?=^#|\Z)", re.MULTILINE | re.DOTALL)
_TABLE_OF_KEYS = re.compile(
    r"^\| (?:Key|Key under `\[(\w+)\]`|`(\w+)\.` key) \| Default \|.*\n.*\n((?:\|.*\n)+)", re.MULTILINE
)


class Default(NamedTuple):
    key: str
    value: str  # as it would be written after --set


def blocks(page, language):
    return [code for kind, code in _BLOCK.findall(page) if kind == language]


def command_lines(page):
    lines = [line for _, code in _BLOCK.findall(page) for line in code.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line.startswith("wmplan ")]


def arguments(line):
    return shlex.split(line, comments=True)[1:]


def spans(page):
    """The inline code, but for that in a section on an older format, whose names are gone."""
    prose = _OLDER_FORMAT.sub("", _BLOCK.sub("", page))
    return re.findall(r"`([^`]+)`", prose)


def defaults(page):
    """From the tables of config keys. A default that is described in words is left out."""
    found = []
    for under, prefix, rows in _TABLE_OF_KEYS.findall(page):
        table = under or prefix
        for row in rows.splitlines():
            names, values = (cell.strip() for cell in row.split("|")[1:3])
            keys = [f"{table}.{name}" if table else name for name in spans(names)]
            literals = [_literal(text) for text in values.split(", ")]
            if len(keys) == len(literals) and all(literals):
                found += map(Default, keys, literals)
    return found


def _literal(text):
    if re.fullmatch(r"[\d,.]+|true|false", text):
        return text.replace(",", "")
    return text.strip("`") if re.fullmatch(r"`[^`.]+`", text) else None
