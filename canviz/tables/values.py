"""A column as ids, numbers or labels."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.column import Column
from canviz.tables.limits import MAX_CELL_CHARACTERS

Decimal = Literal["point", "comma"]
MISSING_WORDS = ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n", "-", "?", "nat", "<na>"]
_LABELS = dict.fromkeys(["true", "t", "yes", "y", "是", "click", "clicked"], 1.0)
_LABELS |= dict.fromkeys(["false", "f", "no", "n", "否"], 0.0)
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def by_distinct(column: Column, parse: Callable[[pd.Series], Array]) -> Array:
    """Parse each distinct text once. A missing cell gives NaN."""
    return np.asarray(np.r_[parse(column.distinct), np.nan][column.codes])


def exact_ids(texts: pd.Series) -> pd.Series:
    """Ids as written, except that 123.0 is 123: a float column has only added the zero."""
    ids = texts.str.replace(r"^(-?\d+)[.,](?:00?|0{4,})$", r"\1", regex=True)
    return ids if ids.dropna().str.isascii().all() else ids.str.normalize("NFC")  # which is slow


def categories(
    column: Column, spell: Callable[[pd.Series], pd.Series] = exact_ids
) -> pd.Categorical:
    """The values as `spell` writes them, sorted so that the codes do not show the rows' order."""
    merged, values = pd.factorize(spell(column.distinct), sort=True)
    codes = np.r_[merged, -1].astype(np.int32)[column.codes]
    return pd.Categorical.from_codes(codes, values, validate=False)


def identifiers(column: Column) -> pd.Categorical:
    """The column's ids, unless they are lists, too long, or were rounded."""
    if column.is_list:
        raise InputError(f"Column {column.name!r} holds lists, and a list cannot be an id.")
    refuse_long_cells(column)
    rounded = column.distinct.str.fullmatch(r"-?\d[.,]\d+[eE]\+\d\d").to_numpy()
    if rounded.any():
        raise InputError(
            f"{_place(column, rounded)}: the id {column.distinct[rounded.argmax()]} was rounded "
            "when the file was saved, so different ids may have merged. Export the column as text."
        )
    return categories(column)


def refuse_long_cells(column: Column) -> None:
    """An id, a name or a field's value is repeated all over the pages."""
    lengths = column.distinct.str.len().to_numpy()
    if (long := lengths > MAX_CELL_CHARACTERS).any():
        raise InputError(
            f"{_place(column, long)}: a cell has {lengths[long.argmax()]:,} characters, and the "
            f"limit for an id, a name or a field is {MAX_CELL_CHARACTERS:,}. Shorten it, or leave "
            "the column out."
        )


def _place(column: Column, distinct: Array) -> str:
    """Where the first of these distinct values is."""
    return (
        f"Column {column.name!r}, line {column.lines[np.argmax(column.codes == distinct.argmax())]}"
    )


def is_missing_word(texts: pd.Series) -> Array:
    return np.asarray(texts.str.lower().isin(MISSING_WORDS))


def is_blank(column: Column) -> Array:
    """The cells that are missing, or hold a word for that."""
    return np.asarray(np.append(is_missing_word(column.distinct), True)[column.codes])


def numbers(column: Column, decimal: Decimal | None) -> Array:
    """NaN where a cell is not a number."""
    if column.is_number:
        return _finite(column.array)
    return by_distinct(column, lambda texts: parse_numbers(texts, decimal))


def parse_numbers(texts: pd.Series, decimal: Decimal | None) -> Array:
    """NaN where a text is not a number."""
    if not texts.str.fullmatch(_NUMBER).all() or decimal == "comma":
        texts = texts.str.replace("[\\s\u00a0\u202f'’$€£¥￥%元]", "", regex=True)
        texts = texts.str.normalize("NFKC")
        texts = texts.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        if (decimal or _decimal_mark(texts, str(texts.name))) == "comma":
            texts = texts.str.replace(".", "").str.replace(",", ".")
        texts = texts.str.replace(",", "")
    return _finite(pa.array(texts.where(texts.str.fullmatch(_NUMBER))))


def _finite(cells: pa.Array) -> Array:
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(np.where(np.isfinite(values), values, np.nan))


def _decimal_mark(texts: pd.Series, name: str) -> Decimal:
    texts = texts[texts.str.fullmatch(r"[-+]?[\d.,]+")]
    commas = texts[texts.str.contains(",", regex=False)]
    if not len(commas):
        return "comma" if texts.str.fullmatch(r"[-+]?\d{1,3}(\.\d{3}){2,}").any() else "point"
    if not commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?").all():
        return "comma"
    if texts.str.contains(r"\.|,.*,").any():
        return "point"
    raise InputError(
        f"Column {name!r}: in {commas.iloc[0]} the comma could mark decimals or thousands. "
        "Set --decimal comma or --decimal point."
    )


def labels(column: Column) -> Array:
    """1, 0, or NaN where a cell is neither."""

    def parse(texts: pd.Series) -> Array:
        number = parse_numbers(texts.str.replace(",", "."), "point")
        spelt = keywords(texts).map(_LABELS).to_numpy(np.float64)
        return np.asarray(np.where(np.isin(number, (-1, 0, 1)), number == 1, spelt))

    return by_distinct(column, parse)


def keywords(texts: pd.Series) -> pd.Series:
    """One spelling for words that people type: any case, width or final period."""
    plain = texts.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    return plain.str.replace(r"([a-z])\.$", r"\1", regex=True)
