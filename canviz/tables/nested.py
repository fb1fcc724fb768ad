"""Nested cells as flat columns: `style.size` for a field, and a list for each field of a list."""

import uuid
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from canviz.tables.column import TEXT, is_list, list_lengths, make_lists
from canviz.tables.header import unique_names

MAX_MAP_KEYS = 100  # with more, the keys are data and not the names of fields


def flat_table(names: list[str], columns: list[pa.Array]) -> pa.Table:
    """A table whose every column holds plain values, or lists of them."""
    flat = [
        found for name, cells in zip(names, columns, strict=True) for found in _flat(name, cells)
    ]
    return pa.table([cells for _, cells in flat], unique_names([name for name, _ in flat]))


def _flat(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = cells.type
    if pa.types.is_struct(kind):
        for field, values in zip(kind, cells.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", values)
    elif pa.types.is_map(kind):
        keys = pc.unique(cells.keys)
        for key in keys if len(keys) <= MAX_MAP_KEYS else ():
            yield from _flat(f"{name}.{key}", pc.map_lookup(cells, key, "first"))
    elif is_list(kind):
        lengths = list_lengths(cells)
        for inner_name, entries in _flat(name, pc.list_flatten(cells)):
            yield inner_name, make_lists(entries, lengths)
    else:
        yield name, _plain(cells)


def _plain(cells: pa.Array) -> pa.Array:
    """In one of the few types that Arrow computes with."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _plain(cells.dictionary_decode())
    if isinstance(kind, pa.UuidType):
        spelt = [cell and str(uuid.UUID(bytes=cell)) for cell in cells.storage.to_pylist()]
        return pa.array(spelt, TEXT)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(cells.storage)
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return pa.nulls(len(cells), TEXT)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return cells.cast(TEXT)
    if pa.types.is_binary_view(kind):
        return cells.cast(pa.large_binary())
    if pa.types.is_duration(kind):
        seconds = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(seconds.cast(pa.float64(), safe=False), 1e6)
    return cells.cast(pa.float32()) if pa.types.is_float16(kind) else cells
