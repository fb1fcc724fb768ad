"""Any supported file or folder as one table of text."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from canviz.errors import InputError
from canviz.tables.delimited import read_delimited
from canviz.tables.limits import MAX_ROWS
from canviz.tables.table import EMPTY, Account, Table
from canviz.tables.text import Source, file_source, is_data_file, text_blocks, zip_sources
from canviz.tables.typed import Block, read_json_lines, read_parquet, read_workbook

_NOTHING = pa.array(["", "\\N"], pa.large_string())  # the second is how Hive and MySQL write null
_UNREADABLE = (
    OSError,
    EOFError,
    LookupError,
    RuntimeError,  # what zipfile raises for a password
    zlib.error,
    zipfile.BadZipFile,
    pa.ArrowException,
    CalamineError,
)


def read_table(
    path: Path,
    encoding: str | None = None,
    sift: Callable[[Table], None] | None = None,
    may_be_list: bool = False,
) -> Table:
    """Read it all. `sift` may drop rows from each block, so the whole need not fit in memory."""
    parts, held = [], 0
    for block in _blocks(path, encoding, may_be_list):
        if sift:
            sift(block)
        parts.append(block)
        held += len(block.rows)
        if held > MAX_ROWS:
            raise InputError(f"{path.name} has over {MAX_ROWS:,} rows. Set --sample-users.")
    rows = pd.concat([part.rows for part in parts]).astype("str")
    return Table(rows, parts[0].account, parts[0].has_header, parts[0].types)


def preview_table(path: Path, encoding: str | None = None) -> Table:
    """The first few megabytes."""
    return next(_blocks(path, encoding))


def _blocks(path: Path, encoding: str | None, may_be_list: bool = False) -> Iterator[Table]:
    account, found = Account(file=path.name), False
    try:
        with ExitStack() as stack:
            sources = _sources(path, stack)
            for source in sources:
                partitions = re.findall(r"([^/=]+)=([^/]*)/", source.name)
                for header, rows, lines in _read_source(source, encoding, account, stack):
                    for key, value in partitions:
                        if key not in rows.column_names:
                            rows = rows.append_column(
                                key,
                                pa.repeat(pa.scalar(_unescape(value), _NOTHING.type), len(rows)),
                            )
                    account.read += len(rows)
                    block = Table(_tidy(rows).set_axis(lines), account)
                    if header:
                        block.has_header, block.types = header.present, header.types
                    if rows.num_columns < 2 and not may_be_list:
                        raise InputError("holds no table: at least two columns are needed.")
                    block.drop(EMPTY, block.rows.isna().all(axis=1).to_numpy())
                    if len(block.rows):
                        found = True
                        yield block
    except InputError as error:
        raise InputError(f"{path.name} {error}") from error
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path.name} cannot be read: {reason}") from error
    if not found:
        raise InputError("\n".join([f"{path.name} has no rows.", *account.describe()[1:]]))


def _unescape(partition: str) -> str:
    return "" if partition == "__HIVE_DEFAULT_PARTITION__" else unquote(partition)


def _sources(path: Path, stack: ExitStack) -> list[Source]:
    if path.is_dir():
        names = sorted(f.relative_to(path).as_posix() for f in path.rglob("*") if f.is_file())
        sources = [file_source(path / name, name) for name in names if is_data_file(name)]
    elif path.suffix.lower() == ".zip":
        sources = zip_sources(stack.enter_context(zipfile.ZipFile(path)))
    else:
        return [file_source(path, path.name)]
    # Parts of one table are numbered or hashed alike; "events" beside "items" is two tables.
    stems = [PurePosixPath(source.name).name for source in sources]
    if len({re.sub(r"[0-9a-f-]{8,}|\d+|\..*", "", stem) for stem in stems}) > 1:
        listed = ", ".join(stems[:5]) + ", ..." * (len(stems) > 5)
        raise InputError(f"holds different tables ({listed}). Name each file by itself.")
    return [source for source in sources if source.size]


def _read_source(
    source: Source, encoding: str | None, account: Account, stack: ExitStack
) -> Iterator[Block]:
    magic = source.head(4)
    if magic == b"PAR1":
        yield from read_parquet(stack.enter_context(source.open()))
    elif magic == b"PK\x03\x04":
        yield from read_workbook(stack.enter_context(source.open()), source.size, account)
    elif magic:
        blocks = text_blocks(source, encoding)
        first = next(blocks, "")
        if re.match(r"\s*(\[\s*\{|\{\s*\n)", first):
            raise InputError("is one JSON document. Save it as JSON Lines, one object a line.")
        objects = re.match(r'(?:.*\n){0,3}?\s*\{\s*"', first)
        read = read_json_lines if objects else read_delimited
        yield from read(chain([first], blocks), account)


def _tidy(rows: pa.Table) -> pd.DataFrame:
    """Cells without the spaces around them, and missing where nothing is left."""
    trimmed = (pc.utf8_trim_whitespace(cells) for cells in rows.columns)
    columns = [pc.if_else(pc.is_in(cells, _NOTHING), None, cells) for cells in trimmed]
    frame: pd.DataFrame = pa.table(columns, rows.column_names).to_pandas()
    return frame
