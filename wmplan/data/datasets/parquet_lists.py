"""Parquet files that hold each vector in a list column or a struct."""

import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from jaxtyping import Float
from pyarrow import compute, parquet

from wmplan.core.errors import InputError
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import check_size
from wmplan.data.logs.log import Log, read_log
from wmplan.data.logs.options import split_names
from wmplan.data.logs.source import Source, folded

_ROW = "wmplan row"  # This column keeps a row whose plain cells are all empty.


def has_lists(path: Path) -> bool:
    if path.suffix.lower() not in (".parquet", ".pq"):
        return False
    try:
        return any(pa.types.is_nested(column.type) for column in parquet.read_schema(path))
    except (OSError, pa.ArrowException):
        return False  # The log reader refuses the file, with the cause.


def read_with_lists(path: Path, config: DataConfig) -> Log:
    """The list column `obs` becomes the columns `obs[0]`, `obs[1]` and so on."""
    source = Source(path, config, "data.")
    table, ignored = _table(source)
    lists = [column.name for column in table.schema if pa.types.is_nested(column.type)]
    vectors = {name: _vectors(source, name, table[name]) for name in lists}
    plain = table.drop_columns(lists).append_column(_ROW, pa.array(np.full(len(table), 0.5)))
    rest = tuple(name for name in split_names(config.ignore) if folded(name) not in ignored)
    # The log reader takes the plain columns, so that times and episodes are read as in any other log.
    with tempfile.TemporaryDirectory() as folder:
        parquet.write_table(plain, copy := Path(folder, path.name))
        try:
            log = read_log(copy, msgspec.structs.replace(config, ignore=rest), "data.")
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(path))) from None
    order = log.rows - 1
    columns: dict[str, np.ndarray] = {}
    for name in table.column_names:
        if name in vectors:
            values = vectors.pop(name)[order].T
            columns |= {f"{name}[{i}]" if len(values) > 1 else name: x for i, x in enumerate(values)}
        elif name.strip() in log.columns:
            columns[name.strip()] = log.columns[name.strip()]
    warnings = [warning.replace(str(copy), str(path)) for warning in log.warnings]
    return replace(log, source=source, columns=columns, warnings=warnings)


def _table(source: Source) -> tuple[pa.Table, set[str]]:
    """The table with the struct `obs` as the columns `obs.pos` and so on, and the ignored names."""
    wanted, ignored = set(map(folded, split_names(source.options.ignore))), set()
    try:
        with parquet.ParquetFile(source.path) as file:
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
            used = [chunk for chunk in chunks if folded(chunk.path_in_schema.split(".")[0]) not in wanted]
            check_size(str(source.path), 8 * sum(chunk.num_values for chunk in used))
            ignored |= wanted.intersection(map(folded, file.schema_arrow.names))
            table = file.read([name for name in file.schema_arrow.names if folded(name) not in wanted])
        while any(pa.types.is_struct(column.type) for column in table.schema):
            table = table.flatten()
            ignored |= wanted.intersection(map(folded, table.column_names))
            table = table.drop_columns([name for name in table.column_names if folded(name) in wanted])
    except (OSError, pa.ArrowException) as error:
        raise source.error(f"it cannot be read: {error}") from None
    return table, ignored


def _vectors(source: Source, name: str, cells: pa.ChunkedArray) -> Float[np.ndarray, "n size"]:
    """A null or empty list gives a row of NaN. Nested lists are flattened in row-major order."""
    try:
        filled = compute.list_value_length(cells).fill_null(0).to_numpy() > 0
        rows, values, size = np.flatnonzero(filled), cells.filter(filled), 1
        while pa.types.is_nested(values.type) and len(values):
            lengths = compute.list_value_length(values).fill_null(0).to_numpy()
            usual = int(np.bincount(lengths).argmax())
            if (odd := lengths != usual).any():
                raise source.error(
                    f"a list has {lengths[odd.argmax()]} entries, and most have {usual}. Each row must hold "
                    "one step, with vectors of one length.",
                    name,
                    int(rows[odd.argmax() // size]) + 1,
                )
            values, size = compute.list_flatten(values), size * usual
        numbers = values.cast(pa.float64(), safe=False).to_numpy() if len(values) else np.zeros(0)
    except pa.ArrowException:
        raise source.error(
            f"it holds {cells.type}, and not lists of numbers. Leave it out with data.ignore.", name
        ) from None
    vectors = np.full((len(cells), size), np.nan)
    vectors[rows] = numbers.reshape(len(rows), size)
    return vectors
