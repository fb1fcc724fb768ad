"""CSV and its relatives, read block by block with every line accounted for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.column import TEXT, tidy
from canviz.tables.header import SAMPLE_LINES, find_header
from canviz.tables.table import ABOVE, EMPTY, Account, Block

SEPARATORS = ("\t", "::", ";", ",", "\x01", "|", " ")
_STAND_IN = "\x1f"  # for "::", as parsers take one character
_LINES_IN_A_CELL = 100

csv.field_size_limit(2**31 - 1)


def read_delimited(blocks: Iterator[str], account: Account) -> Iterator[Block]:
    """Each block's rows as text, with their line numbers."""
    first = next(blocks, "")
    separator = max(SEPARATORS, key=partial(_evidence, _first_lines(first)))
    blocks = _with_doubled_quotes(chain([first], blocks), separator)
    first = next(blocks)
    lines = _first_lines(first)
    quoted = separator != "::" and (separator != "\t" or _quotes_balance(lines))
    sample, ends = _split(lines, separator, quoted)
    _refuse_unquoted_lists(sample, ends, separator)
    header = find_header(sample)
    account.read += header.title_rows
    account.skip(ABOVE, np.arange(1, header.title_rows + 1))
    line = 1 + (ends[header.first_data_row - 1] if header.first_data_row else 0)
    for block in _whole_records(chain(first.split("\n", line - 1)[line - 1 :], blocks), quoted):
        if separator == "::":
            block = block.replace(separator, _STAND_IN)
        rows, numbers = _parse(block, header.names, _character(separator), quoted, line, account)
        yield Block(header, pa.table(list(map(tidy, rows.columns)), header.names), numbers)
        line += block.count("\n")


def _first_lines(block: str) -> list[str]:
    return block.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]


def _with_doubled_quotes(blocks: Iterator[str], separator: str) -> Iterator[str]:
    """Spark writes a quote inside a cell as \\", where the standard has "". Rewrite it so."""
    mark = re.escape(separator)
    plain = rf'(?:(?!{mark})[^"\n])*+'
    doubled, escaped = r'"(?:[^"]|"")*+"', r'"(?:[^"\\]|\\[\s\S])*+"'
    standard, sparks = (
        re.compile(rf"(?:{cell}|{plain})(?:{mark}(?:{cell}|{plain}))*+$", re.MULTILINE)
        for cell in (doubled, escaped)
    )
    quoted_cell = re.compile(rf"(?:^|(?<={mark})){escaped}(?={mark}|$)", re.MULTILINE)
    by_spark = False
    for block in blocks:
        if not by_spark and '\\"' in block:
            found = islice(re.finditer(r'\\"', block), SAMPLE_LINES)
            starts = {block.rfind("\n", 0, quote.start()) + 1 for quote in found}
            votes = (bool(sparks.match(block, n)) - bool(standard.match(block, n)) for n in starts)
            by_spark = sum(votes) > 0
        if by_spark and "\\" in block:
            block = quoted_cell.sub(lambda cell: _unescaped(cell[0]), block)
        yield block


def _unescaped(cell: str) -> str:
    return re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", cell)


def _refuse_unquoted_lists(rows: list[list[str]], ends: list[int], separator: str) -> None:
    """The rows with the shortest lists would fit the header, and the rest would be skipped."""
    opening = [
        line
        for row, line in zip(rows, ends, strict=True)
        if any(re.fullmatch(r"\s*\[[^\[\]]+", cell) for cell in row)
        and any(re.fullmatch(r"[^\[\]]+\]\s*", cell) for cell in row)
    ]
    if 10 * len(opening) > len(rows):
        raise InputError(
            f"line {opening[0]} holds a list with no quotes around it, so each {separator!r} in "
            "it starts a new column. Quote the lists, or join their entries with | or ^."
        )


def _character(separator: str) -> str:
    return _STAND_IN if separator == "::" else separator


def _split(lines: list[str], separator: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line that each ends on."""
    character = _character(separator)
    reader = csv.reader(
        (line.replace(separator, character) for line in lines),
        delimiter=character,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    found = [(row, reader.line_num) for row in reader]
    return [row for row, _ in found], [end for _, end in found]


def _evidence(lines: list[str], separator: str) -> float:
    """The share of rows that this separator cuts into the same number of cells."""
    widths = [len(row) for row in _split(lines, separator, separator in ",;")[0] if any(row)]
    tally = Counter(width for width in widths if width > 1)
    if not tally or (separator == " " and 2 * max(tally.values()) <= len(widths)):
        return 0.0  # a few lines with a space are words
    # The order of SEPARATORS settles near ties, such as decimal commas between semicolons.
    return max(tally.values()) / len(widths) * (1 - 0.08 * SEPARATORS.index(separator))


def _quotes_balance(lines: list[str]) -> bool:
    """Tab-separated files are often written unquoted, with quote marks as plain text."""
    try:
        list(csv.reader(lines, delimiter="\t", strict=True))
    except csv.Error:
        return False
    return True


def _whole_records(blocks: Iterator[str], quoted: bool) -> Iterator[str]:
    """Move the start of a quoted cell that spans two blocks into the second."""
    carried = ""
    for block in blocks:
        block, carried = carried + block, ""
        if quoted and block.count('"') % 2:
            head, *tail = block.rsplit("\n", _LINES_IN_A_CELL)
            for cut in reversed(range(len(tail))):
                if (rest := "\n".join(tail[cut:])).count('"') % 2:
                    block, carried = "\n".join([head, *tail[:cut], ""]), rest
                    break
        if block:
            yield block
    if carried:
        yield carried


def _parse(
    block: str, names: list[str], separator: str, quoted: bool, first_line: int, account: Account
) -> tuple[pa.Table, Array]:
    ragged: list[tuple[int, str]] = []

    def note_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append((row.number - 1, row.text))
        return "skip"

    encoded = block.encode()
    rows = pyarrow.csv.read_csv(
        io.BytesIO(encoded),
        # One thread and one block, or pyarrow does not number the ragged rows.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=note_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
    )
    whole = np.ones(len(rows) + len(ragged), bool)
    whole[[number for number, _ in ragged]] = False
    breaks = np.zeros(len(whole), np.int64)
    if quoted and '"' in block:
        breaks[whole] = sum(pc.count_substring(cells, "\n").to_numpy() for cells in rows.columns)
        breaks[~whole] = [text.count("\n") for _, text in ragged]
    lines = first_line + np.arange(len(whole)) + np.cumsum(breaks) - breaks
    if breaks.any():
        _refuse_open_quote(block, separator, len(names), lines - first_line, breaks, first_line)
    account.read += len(ragged)
    blank = np.array([not text.strip(separator + " \t") for _, text in ragged], bool)
    account.skip(EMPTY, lines[~whole][blank])
    account.skip(f"without {len(names)} columns", lines[~whole][~blank])
    return rows, lines[whole]


def _refuse_open_quote(
    block: str, separator: str, columns: int, starts: Array, breaks: Array, first_line: int
) -> None:
    """A quote that is never closed would swallow the rows after it as one cell."""
    lines = block.split("\n")
    for start, count in zip(starts[breaks > 0], breaks[breaks > 0], strict=True):
        spanned = lines[start : start + min(count, 3) + 1]
        if all(line.count(separator) >= columns - 1 for line in spanned if line):
            raise InputError(
                f"line {first_line + start} opens a quote that it does not close, "
                "which would hide the rows after it."
            )
