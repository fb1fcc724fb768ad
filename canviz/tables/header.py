"""Where a table starts among a file's first rows, and what its columns are called."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from canviz.errors import InputError
from canviz.tables.limits import check_columns

SAMPLE_LINES = 200
_RECBOLE_HEADER = re.compile(r"(.+):(token|token_seq|float|float_seq)", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+]?\d[\d.,:/ T+Z-]*")


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_data_row: int = 0
    title_rows: int = 0  # rows above the table
    present: bool = True
    types: dict[str, str] = field(default_factory=dict)


def find_header(rows: list[list[str]]) -> Header:
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError("holds no table.")
    if max(filled) == 1 or {len(row) for row in rows[5:] if any(row)} == {1}:
        rows = _without_list_title(rows)
        filled = [sum(map(bool, row)) for row in rows]
    least = min(max(filled), 2)  # a lone cell is a title, unless the table is a list
    width = _commonest([len(row) for row, n in zip(rows, filled, strict=True) if n >= least])
    check_columns(width)
    usual = _commonest([count for count in filled if count >= least])
    full = [number for number, count in enumerate(filled) if count >= least and count * 2 > usual]
    # A title can span cells too, so the header is the fullest of the rows that read as one.
    headers = [
        number
        for place, number in enumerate(full[:5])
        if filled[number] >= max(filled[: number + 1])
        and _reads_as_header(rows[number], [rows[later] for later in full[place + 1 :]])
    ]
    if not headers:
        start = next(number for number in full if len(rows[number]) == width)
        return Header(unique_names([""] * width), start, start, False, {})
    start = max(headers, key=filled.__getitem__)
    # R leaves out the header of its row numbers. A row that ends in a separator looks alike.
    numbered = len(rows[start]) == width - 1 and any(any(row[width - 1 :]) for row in rows[start:])
    cells = ([""] * numbered + rows[start] + [""] * width)[:width]
    typed = [_RECBOLE_HEADER.fullmatch(cell) for cell in cells]
    names = unique_names([m[1] if m else cell for m, cell in zip(typed, cells, strict=True)])
    types = {name: m[2].lower() for name, m in zip(names, typed, strict=True) if m}
    return Header(names, start + 1, start, True, types)


def _without_list_title(rows: list[list[str]]) -> list[list[str]]:
    """Above one column, a title has an empty row under it, or is a phrase above single words."""
    texts = [" ".join(filter(None, row)) for row in rows]
    used = [number for number, text in enumerate(texts) if text]
    phrases_below = 2 * sum(" " in texts[number] for number in used[5:]) > len(used[5:])
    start = 0
    for number, following in pairwise(used[:5]):
        header_follows = _reads_as_header([texts[following]], [[texts[n]] for n in used[5:]])
        if following > number + 1:
            is_title = header_follows or " " in texts[number]
        else:
            is_title = header_follows and " " in texts[number] and not phrases_below
        if is_title:
            start = following
    return [[] for _ in range(start)] + rows[start:]


def unique_names(cells: list[str]) -> list[str]:
    check_columns(len(cells))
    names: list[str] = []
    for number, cell in enumerate(cells, 1):
        name = " ".join(cell.split()) or f"column {number}"
        names.append(f"{name} ({number})" if name in names else name)
    return names


def _commonest(counts: list[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))


def _reads_as_header(row: list[str], below: list[list[str]]) -> bool:
    """No cell is a number or date, or spelt like the ids under it ("N12" above "N907")."""
    for column, cell in enumerate(row):
        if _NUMERIC.fullmatch(cell):
            return False
        shapes = [re.sub(r"\d+", "0", other[column]) for other in below if len(other) > column]
        if re.search(r"\d", cell) and shapes.count(re.sub(r"\d+", "0", cell)) * 2 > len(shapes):
            return False
    return True
