"""Rows that are already in memory: a DataFrame, an Arrow table, or a dict of arrays."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.errors import InputError
from canviz.tables.nested import flat_table
from canviz.tables.table import Account, Table

FRAME = "The table"  # what messages call a table that has no file


def frame_table(frame: Any) -> Table:
    """A table of the frame's columns, with rows numbered from 0. No row is dropped."""
    if hasattr(frame, "items"):
        given = {str(name): values for name, values in frame.items()}
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        given = dict(zip(table.column_names, table.columns, strict=True))
    else:
        raise InputError(
            f"Rows are a DataFrame, a dict of arrays or a path, not {type(frame).__name__}."
        )
    columns = [_column(name, values) for name, values in given.items()]
    sizes = {len(cells) for cells in columns}
    if len(sizes) != 1 or not max(sizes):
        raise InputError(
            "Every column needs the same number of rows, and at least one. "
            f"These have {', '.join(f'{size:,}' for size in sorted(sizes)) or 'none'}."
        )
    rows = flat_table(list(given), columns)
    return Table(rows, np.arange(len(rows)), Account(file=FRAME, read=len(rows)))


def _column(name: str, values: Any) -> pa.Array:
    values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
    try:
        cells = _nested(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The column {name!r} cannot be read: {error}.") from error
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _nested(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        inner = _nested(values.reshape(-1, *values.shape[2:]))
        one_each = values.shape[1:] == (1,)
        return inner if one_each else pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if isinstance(values, pa.ChunkedArray):
        return values
    if isinstance(values, pd.Series) and len(values) and getattr(values.iloc[0], "ndim", 0) > 1:
        values = [cell.tolist() for cell in values]
    return pa.array(values, from_pandas=True)
