"""JSON objects, one a line or all in an array, whose fields may nest."""

import json
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.column import TEXT, make_lists
from canviz.tables.header import Header
from canviz.tables.limits import check_columns
from canviz.tables.nested import MAX_MAP_KEYS, flat_table
from canviz.tables.table import EMPTY, Account, Block

MAX_DEPTH = 8
# Numbers stay as written: JSON has no types for them, and a float would round a long id.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode


def read_json_lines(blocks: Iterator[str], account: Account) -> Iterator[Block]:
    line = 0
    for block in blocks:
        records, lines = [], []
        for text in block.removesuffix("\n").split("\n"):
            line += 1
            try:
                record = _decode(text)
            except ValueError, RecursionError:
                record = None
            if isinstance(record, dict):
                records.append(record)
                lines.append(line)
            else:
                account.read += 1
                account.skip("not a JSON object" if text.strip() else EMPTY, np.array([line]))
        yield from _block(records, np.array(lines))


def read_json_array(blocks: Iterator[str], account: Account) -> Iterator[Block]:
    """The whole array at once. Its objects are numbered as lines would be."""
    try:
        entries = _decode("".join(blocks))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}.") from error
    numbers, objects = np.arange(1, len(entries) + 1), np.array([type(e) is dict for e in entries])
    account.read += int((~objects).sum())
    account.skip("not a JSON object", numbers[~objects])
    yield from _block(list(compress(entries, objects)), numbers[objects])


def _block(records: list[dict[str, Any]], lines: Array) -> Iterator[Block]:
    keys = _keys(records)
    check_columns(len(keys))
    rows = flat_table(keys, [_array([record.get(key) for record in records]) for key in keys])
    if rows.num_columns:
        yield Block(Header(rows.column_names), rows, lines)


def _keys(records: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def _array(values: list[Any], depth: int = 0) -> pa.Array:
    """One field of many records, which need not agree on its type."""
    kinds = set(map(type, values)) - {type(None)}
    if list in kinds and depth < MAX_DEPTH:
        lists = [v if isinstance(v, list) else [] if v in (None, "") else [v] for v in values]
        entries = _array([entry for one_list in lists for entry in one_list], depth + 1)
        return make_lists(entries, np.fromiter(map(len, lists), np.int64, len(lists)))
    if dict in kinds and depth < MAX_DEPTH:
        records = [value if isinstance(value, dict) else {} for value in values]
        if 0 < len(keys := _keys(records)) <= MAX_MAP_KEYS:
            fields = [_array([record.get(key) for record in records], depth + 1) for key in keys]
            return pa.StructArray.from_arrays(fields, keys)
    if kinds - {str}:
        values = [str(value) if isinstance(value, str | bool) else None for value in values]
    return pa.array(values, TEXT)
