"""Finds the row that names the columns, and the rows of units below it."""

import re
from collections import Counter
from typing import NamedTuple

from wmplan.core.errors import InputError
from wmplan.data.logs import numbers
from wmplan.data.logs.source import Source

Rows = dict[int, list[str]]  # the stripped cells of the first rows that are not blank, by row number

_STARTS_LIKE_A_VALUE = re.compile(r"[-+\u2212]?[.,]?\d")
_SYMBOL = (
    r"[GMkhdcmu\u00b5\u03bcn]?(?:[mgsAKNJWVFHTSClL\u03a9\u2126]|Pa|Hz|Wh|Ah|VAr?|Nm|bar[ag]?|mol|[Oo]hm|rad)"
    r"|(?:[°º]|(?i:deg(?:rees?)?) ?)[CFK]?|%\w*|[h\u2030\u2103]|(?i:rpm|psi[ag]?|pp[mb]|dba?|ph|lux|lx|[gl]pm"
    r"|cfm|mph|mmhg|atm|ft|in|lbf?|gal|min|m?sec|hr|utc|iso ?8601|ts|rn|bool|a\.u\.|pct|percent|celsius"
    r"|fahrenheit|kelvin|(?:(?:milli)?second|minute|hour|volt|amp|watt|count|unit|met(?:er|re)|lit(?:er|re))s?)"
)
_FACTOR = rf"(?:{_SYMBOL})(?:\^?-?[1-4]|[²³])?"
_UNIT = re.compile(
    rf"#? ?(?:\[.*\]|\(.*\)|\{{.*\}}|0/1|(?:1/|10\^-?\d+ ?)?{_FACTOR}(?:[/*· ]{_FACTOR}){{0,3}}"
    r"|(?i:[ymdhs]{2,4}(?:[-/.: T][ymdhsf]{2,6}){1,6}))"
)


class Header(NamedTuple):
    row: int
    skipped: list[int]  # the rows of units or descriptions below it


def find_header(source: Source, rows: Rows) -> Header:
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    header = source.options.header_line or _names_row(source, rows, width)
    below = {number: row for number, row in rows.items() if number > header}
    numeric = {place for row in below.values() for place, cell in enumerate(row) if _is_value(cell)}
    skipped = []
    for number, row in below.items():
        cells = [cell for place, cell in enumerate(row) if place in numeric and _is_filled(cell)]
        words = [cell for cell in cells if not _is_value(cell) and not _is_marker(source, cell)]
        # "1" is the unit of a ratio.
        if not words or len(words) + cells.count("1") * _is_units(words) < len(cells):
            break
        skipped.append(number)
    if skipped and not source.options.header_line and not _is_units(rows[skipped[0]]):
        raise _two_headers(source, header, skipped[0])
    return Header(header, skipped)


def _is_filled(cell: str) -> bool:
    return cell.lower() not in numbers.EMPTY


def _is_value(cell: str) -> bool:
    return cell.lower() in numbers.FLAGS or (bool(_STARTS_LIKE_A_VALUE.match(cell)) and not _is_unit(cell))


def _is_marker(source: Source, cell: str) -> bool:
    return any(cell.casefold() == marker.text for marker in source.markers)


def _is_unit(cell: str) -> bool:
    return len(cell) <= 60 and bool(_UNIT.fullmatch(cell))


def _is_units(row: list[str]) -> bool:
    cells = [cell for cell in row if _is_filled(cell) and cell != "1"]
    return bool(cells) and 2 * sum(map(_is_unit, cells)) >= len(cells)


def _two_headers(source: Source, first: int, second: int) -> InputError:
    return source.error(
        f"both row {first} and row {second} may name the columns. Give the right one with "
        f"{source.option('header_line')}; rows of text below it are then skipped."
    )


def _names_row(source: Source, rows: Rows, width: int) -> int:
    """The row with the most words. A title has fewer or a blank line below it, and data rows have fewer."""
    words = {
        number: sum(_is_filled(cell) and not _is_value(cell) for cell in row)
        for number, row in rows.items()
        if len(row) >= width - 1
    }
    for number, row in rows.items():
        below_names = words.get(number - 1, 0) >= max(width - 1, min(width, 2))
        if below_names and _is_units(row) and not any(_is_value(cell) and cell != "1" for cell in row):
            # The header lies above the row of units, so rule out this row and all later ones.
            words = {each: count * (each < number) for each, count in words.items()}
            break
    header = max(words, key=words.__getitem__)
    if len(words) > 1 and words[header] == min(words.values()):
        raise source.error(
            f"no row names the columns. Add one, or give its number with {source.option('header_line')}."
        )
    for number in (number for number in list(words) if number > header):
        if words[number] < words[header]:
            break
        if number == header + 1:
            raise _two_headers(source, header, number)
        header = number
    return header
