"""Parquet, workbooks and JSON Lines, whose typed cells become the text a CSV would hold."""

import json
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.delimited import SAMPLE_LINES
from canviz.tables.header import Header, find_header, unique_names
from canviz.tables.limits import MAX_ROWS, MAX_SHEET_BYTES, check_columns, check_unpacked
from canviz.tables.table import ABOVE, LIST_SEPARATOR, Account

Block = tuple[Header | None, pa.Table, Array]
_TEXT = pa.large_string()
_EXACT_IN_A_FLOAT = 2**53


def read_parquet(stream: IO[bytes]) -> Iterator[Block]:
    file = pq.ParquetFile(stream)
    names = unique_names(file.schema_arrow.names)
    if file.metadata.num_rows > 50 * MAX_ROWS:
        raise InputError(f"has {file.metadata.num_rows:,} rows; the limit is {50 * MAX_ROWS:,}.")
    done = 0
    for batch in file.iter_batches(batch_size=250_000):
        columns = {name: _as_text(cells) for name, cells in zip(names, batch.columns, strict=True)}
        yield None, pa.table(columns), np.arange(len(batch)) + done + 1
        done += len(batch)


def _as_text(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lists = cells.cast(pa.large_list(kind.value_type))
        entries = pa.LargeListArray.from_arrays(lists.offsets, _as_text(lists.values).fill_null(""))
        return pc.binary_join(entries, pa.scalar(LIST_SEPARATOR, _TEXT))
    if pa.types.is_nested(kind):
        return pa.nulls(len(cells), _TEXT)
    if pa.types.is_floating(kind):  # 1.7e12 must read as the whole number that it is
        wide = cells.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), _EXACT_IN_A_FLOAT))
        integers = pc.if_else(whole, wide, None).cast(pa.int64()).cast(_TEXT)
        return pc.if_else(pc.is_nan(wide), None, pc.coalesce(integers, cells.cast(_TEXT)))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(cells.cast(_TEXT), r"^(0)E-\d+$|\.0+$", r"\1")
    try:
        return cells.cast(_TEXT)
    except pa.ArrowInvalid:  # bytes that are no text, such as a UUID
        return pa.array([cell and cell.hex() for cell in cells.to_pylist()], _TEXT)


def read_workbook(stream: IO[bytes], size: int, account: Account) -> Iterator[Block]:
    members = zipfile.ZipFile(stream).infolist()
    check_unpacked(size, sum(member.file_size for member in members), MAX_SHEET_BYTES)
    stream.seek(0)
    workbook = CalamineWorkbook.from_filelike(stream)
    sheets = (workbook.get_sheet_by_name(n, load_merged_cells=False) for n in workbook.sheet_names)
    sheet = max(sheets, key=lambda sheet: sheet.height)
    check_columns(sheet.total_width)
    if len(workbook.sheet_names) > 1:
        account.file += f" (its longest sheet, {sheet.name})"
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    header = find_header(rows[:SAMPLE_LINES])
    account.read += header.title_rows
    account.skip(ABOVE, np.arange(1, header.title_rows + 1))
    if body := rows[header.first_data_row :]:
        columns = [pa.array(cells, _TEXT) for cells in zip(*body, strict=True)]
        lines = np.arange(len(body)) + header.first_data_row + 1
        yield header, pa.table(columns, header.names), lines


def _cell_text(cell: object) -> str:
    if isinstance(cell, list):
        return LIST_SEPARATOR.join(map(_cell_text, cell))
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_IN_A_FLOAT:
        return str(int(cell))
    return "" if cell is None or isinstance(cell, dict) else str(cell)


def read_json_lines(blocks: Iterator[str], account: Account) -> Iterator[Block]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
    line = 0
    for block in blocks:
        records, lines = [], []
        for text in block.removesuffix("\n").split("\n"):
            line += 1
            try:
                record = decode(text)
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                records.append(record)
                lines.append(line)
            else:
                account.read += 1
                account.skip("not a JSON object" if text.strip() else "empty", np.array([line]))
        keys = list(dict.fromkeys(key for record in records for key in record))
        names = unique_names(keys)
        columns = [pa.array([_cell_text(r.get(key)) for r in records], _TEXT) for key in keys]
        if columns:
            yield None, pa.table(columns, names), np.array(lines)
