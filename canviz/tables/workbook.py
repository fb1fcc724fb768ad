"""The longest sheet of an Excel workbook."""

import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook

from canviz.tables.column import EXACT_IN_A_FLOAT, TEXT, tidy
from canviz.tables.header import SAMPLE_LINES, find_header
from canviz.tables.limits import MAX_SHEET_BYTES, check_columns, check_unpacked
from canviz.tables.table import ABOVE, Account, Block


def read_workbook(stream: IO[bytes], size: int, account: Account) -> Iterator[Block]:
    """Its cells as text, since a sheet's column may mix numbers, dates and words."""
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
        columns = [tidy(pa.array(cells, TEXT)) for cells in zip(*body, strict=True)]
        lines = np.arange(len(body)) + header.first_data_row + 1
        yield Block(header, pa.table(columns, header.names), lines)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_IN_A_FLOAT:
        return str(int(cell))
    return str(cell)
