"""Parquet, ORC, Arrow and Delta Lake, whose columns keep their types."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from canviz.errors import InputError
from canviz.tables.header import Header
from canviz.tables.limits import MAX_ROWS
from canviz.tables.nested import flat_table
from canviz.tables.table import Block

BATCH_ROWS = 250_000
_PANDAS_INDEX = "__index_level_"


def read_parquet(stream: IO[bytes]) -> Iterator[Block]:
    file = pq.ParquetFile(stream)
    if file.metadata.num_rows > 50 * MAX_ROWS:
        raise InputError(f"has {file.metadata.num_rows:,} rows; the limit is {50 * MAX_ROWS:,}.")
    return _blocks(file.iter_batches(batch_size=BATCH_ROWS))


def read_orc(stream: IO[bytes]) -> Iterator[Block]:
    from pyarrow import orc

    file = orc.ORCFile(stream)
    return _blocks(file.read_stripe(number) for number in range(file.nstripes))


def read_arrow(stream: IO[bytes]) -> Iterator[Block]:
    file = pa.ipc.open_file(stream)
    return _blocks(file.get_batch(number) for number in range(file.num_record_batches))


def read_delta(folder: Path) -> Iterator[Block]:
    """The live rows of the table's newest version."""
    try:
        import deltalake
    except ImportError as error:
        raise InputError(
            'is a Delta Lake table. To read it, install the extra: pip install ".[delta]"'
        ) from error
    try:
        table = deltalake.DeltaTable(folder.resolve())
        paths = pa.table(table.get_add_actions())["path"].to_pylist()
        if remote := next((p for p in paths if "://" in p and not p.startswith("file:")), None):
            raise InputError(f"keeps its rows on another machine ({remote}). Copy them here first.")
        yield from _blocks(pa.RecordBatchReader.from_stream(table.scan()))
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"cannot be read: {str(error).splitlines()[0]}") from error


def _blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    done = 0
    for batch in batches:
        kept = [
            n for n, name in enumerate(batch.schema.names) if not name.startswith(_PANDAS_INDEX)
        ]
        names = [batch.schema.names[number] for number in kept]
        unnamed = all(name == f"_col{number}" for number, name in enumerate(names))  # by Hive
        rows = flat_table([""] * len(names) if unnamed else names, batch.select(kept).columns)
        header = Header(rows.column_names, present=not unnamed)
        yield Block(header, rows, np.arange(len(batch)) + done + 1)
        done += len(batch)
