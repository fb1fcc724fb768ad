"""Limits on input, far above real use."""

from canviz.errors import InputError

MAX_COLUMNS = 1_000
MAX_BEHAVIOUR_TYPES = 100
MAX_CELL_CHARACTERS = 1_000  # of an id, a name or a field's value
MAX_LINE_BYTES = 16 * 2**20
MAX_UNPACKED_BYTES = 200 * 2**30
MAX_SHEET_BYTES = 2 * 2**30  # a workbook is unpacked in memory
MAX_ROWS = 200_000_000
MAX_PACKING_RATIO = 500
_ALWAYS_UNPACKED = 64 * 2**20


def check_unpacked(packed: int, unpacked: int, most: int = MAX_UNPACKED_BYTES) -> None:
    if unpacked > most:
        raise InputError(f"unpacks to over {most // 2**30} GB, which is the limit.")
    if unpacked > max(packed * MAX_PACKING_RATIO, _ALWAYS_UNPACKED):
        raise InputError(f"unpacks to over {MAX_PACKING_RATIO} times its size, which is the limit.")


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"has {count:,} columns; the limit is {MAX_COLUMNS:,}.")
