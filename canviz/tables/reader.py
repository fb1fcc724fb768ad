"""The one way in: any supported file, folder or frame as a typed table."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from canviz.errors import InputError
from canviz.progress import Progress, silent
from canviz.tables.column import TEXT
from canviz.tables.columnar import read_arrow, read_delta, read_orc, read_parquet
from canviz.tables.delimited import read_delimited
from canviz.tables.frames import frame_table
from canviz.tables.header import Header
from canviz.tables.json_lines import read_json_array, read_json_lines
from canviz.tables.limits import MAX_ROWS
from canviz.tables.sources import DELTA_LOG, Source, different_tables, find_sources
from canviz.tables.table import EMPTY, Account, Block, Table, concat_tables
from canviz.tables.text import text_blocks
from canviz.tables.workbook import read_workbook

type Rows = pd.DataFrame | Mapping[str, Any] | str | PathLike[str]

PREVIEW_ROWS = 100_000
PROGRESS_ROWS = 2_000_000
PREVIEW_BYTES = 64 * 2**20
_UNREADABLE = (
    OSError,
    EOFError,
    LookupError,
    UnicodeError,  # half of a surrogate pair, which JSON can spell
    RuntimeError,  # what zipfile raises for a password
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
    CalamineError,
)


def read_table(
    rows: Rows,
    encoding: str | None = None,
    sift: Callable[[Table], None] | None = None,
    may_be_list: bool = False,
    progress: Progress = silent,
) -> Table:
    """Read it all.

    Args:
        rows: A path to a file or folder, a DataFrame, or a dict of arrays.
        encoding: Of a file of text. By default it is found.
        sift: May drop rows from each block, so that the whole need not fit in memory.
        may_be_list: Accept a file of one column.
    """
    if not isinstance(rows, str | PathLike):
        return frame_table(rows)
    path, parts, held = Path(rows).expanduser(), [], 0
    for part in _parts(path, encoding, may_be_list):
        if sift:
            sift(part)
        parts.append(part)
        held += len(part)
        if part.account.read // PROGRESS_ROWS > (part.account.read - len(part)) // PROGRESS_ROWS:
            progress(
                f"Reading, past {part.account.read // PROGRESS_ROWS * PROGRESS_ROWS:,} rows", 0.0
            )
        if held > MAX_ROWS:
            raise InputError(f"{path.name} has over {MAX_ROWS:,} rows. Set --sample-users.")
    return concat_tables(parts)


def preview_table(path: Path, encoding: str | None = None) -> Table:
    """The first rows, enough to tell what each column holds. `whole` says if there are no more."""
    parts: list[Table] = []
    rows = size = 0
    for part in _parts(path, encoding):
        parts.append(part)
        rows, size = rows + len(part), size + part.rows.nbytes
        if rows > PREVIEW_ROWS or size > PREVIEW_BYTES:
            return replace(concat_tables(parts), whole=False)
    return concat_tables(parts)


def _parts(path: Path, encoding: str | None, may_be_list: bool = False) -> Iterator[Table]:
    account, found = Account(file=path.name), False
    try:
        for header, rows, lines in _blocks(path, encoding, account):
            if rows.num_columns < 2 and not may_be_list:
                raise InputError("holds no table: at least two columns are needed.")
            account.read += len(rows)
            part = Table(rows, lines, account, header.present, header.types)
            if all(cells.null_count for cells in rows.columns):
                part.drop(EMPTY, np.all([cells.is_null() for cells in rows.columns], axis=0))
            if len(part):
                found = True
                yield part
    except InputError as error:
        raise InputError(f"{path.name} {error}") from error
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path.name} cannot be read: {reason}") from error
    if not found:
        raise InputError("\n".join([f"{path.name} has no rows.", *account.describe()[1:]]))


def _blocks(path: Path, encoding: str | None, account: Account) -> Iterator[Block]:
    if (path / DELTA_LOG).is_dir():
        yield from read_delta(path)
        return
    with ExitStack() as stack:
        sources = find_sources(path, stack)
        first: Header | None = None
        for source in sources:
            for header, rows, lines in _read_source(source, encoding, account):
                first = first or header
                if not header.present and len(header.names) == len(first.names):
                    header, rows = first, rows.rename_columns(first.names)  # only one part has it
                if source is not sources[0] and not _are_alike(first, header):
                    raise different_tables(sources)
                for key, value in source.partitions.items():
                    if key not in rows.column_names:
                        cells = pa.repeat(pa.scalar(value or None, TEXT), len(rows))
                        rows = rows.append_column(key, cells)
                yield Block(header, rows, lines)


def _are_alike(first: Header, later: Header) -> bool:
    """Parts of one table have the same columns, but for a few that came or went."""
    if not (first.present and later.present):
        return first.names == later.names
    shared = len({*first.names} & {*later.names})
    return 3 * shared >= 2 * min(len(first.names), len(later.names))


def _read_source(source: Source, encoding: str | None, account: Account) -> Iterator[Block]:
    readers: dict[bytes, Callable[[IO[bytes]], Iterator[Block]]] = {
        rb"PAR1": read_parquet,
        rb"ORC[^\w ,;]": read_orc,
        rb"ARROW1\0": read_arrow,
        rb"PK\x03\x04": lambda stream: read_workbook(stream, source.size, account),
    }
    with source.open() as stream:
        magic = stream.read(8)
        for start, reader in readers.items():
            if re.match(start, magic):
                # These formats begin at their end, which a packed stream cannot go to.
                whole = stream if stream.seekable() else io.BytesIO(magic + stream.read())
                whole.seek(0)
                yield from reader(whole)
                return
    if magic:
        blocks = text_blocks(source, encoding, account)
        first = next(blocks, "")
        if re.match(r"\s*\{\s*\n", first):
            raise InputError("is one JSON object. Save it as JSON Lines, one object a line.")
        if re.match(r"\s*\[\s*\{", first):
            read = read_json_array
        elif re.match(r'(?:.*\n){0,3}?\s*\{\s*"', first):
            read = read_json_lines
        else:
            read = read_delimited
        yield from read(chain([first], blocks), account)
