"""Columns of text as ids, numbers, labels and lists."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.table import LIST_SEPARATOR

Decimal = Literal["point", "comma"]
MISSING_WORDS = ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n", "-", "?", "nat", "<na>"]
LIST_SEPARATORS = (LIST_SEPARATOR, "^", "|", ",", ";", " ")
_LABELS = dict.fromkeys(["true", "t", "yes", "y", "是", "click", "clicked"], 1.0)
_LABELS |= dict.fromkeys(["false", "f", "no", "n", "否"], 0.0)
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


def by_distinct(column: pd.Series, parse: Callable[[pd.Series], Array]) -> Array:
    """Parse each distinct text once. A missing cell gives NaN."""
    codes, distinct = pd.factorize(column)
    return np.asarray(np.append(parse(pd.Series(distinct, dtype="str")), np.nan)[codes])


def exact_ids(texts: pd.Series) -> pd.Series:
    """Ids as written, except that 123.0 is 123: a float column has only added the zero."""
    return texts.str.replace(r"^(-?\d+)[.,](?:00?|0{4,})$", r"\1", regex=True).str.normalize("NFC")


def categories(column: pd.Series) -> pd.Categorical:
    """Exact ids with their values sorted, so that the order of rows does not show in the codes."""
    codes, distinct = pd.factorize(column)
    merged, values = pd.factorize(exact_ids(pd.Series(distinct, dtype="str")), sort=True)
    return pd.Categorical.from_codes(np.append(merged, -1).astype(np.int32)[codes], values)


def identifiers(column: pd.Series) -> pd.Categorical:
    ids = categories(column)
    rounded = ids.categories[ids.categories.str.fullmatch(r"-?\d[.,]\d+[eE]\+\d\d")]
    if len(rounded):
        line = column.index[np.argmax(ids == rounded[0])]
        raise InputError(
            f"Column {column.name!r}, line {line}: the id {rounded[0]} was rounded when the file "
            "was saved, so different ids may have merged. Export the column as text."
        )
    return ids


def is_missing_word(texts: pd.Series) -> Array:
    return np.asarray(texts.str.lower().isin(MISSING_WORDS))


def numbers(column: pd.Series, decimal: Decimal | None) -> Array:
    """NaN where a cell is not a number."""

    def parse(texts: pd.Series) -> Array:
        if not texts.str.fullmatch(_NUMBER).all() or decimal == "comma":
            texts = texts.str.replace("[\\s\u00a0\u202f'’$€£¥￥%元]", "", regex=True)
            texts = texts.str.normalize("NFKC")
            texts = texts.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
            if (decimal or _decimal_mark(texts, str(column.name))) == "comma":
                texts = texts.str.replace(".", "").str.replace(",", ".")
            texts = texts.str.replace(",", "")
        parsed = pa.array(texts.where(texts.str.fullmatch(_NUMBER))).cast(pa.float64())
        values = parsed.to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan)

    return by_distinct(column, parse)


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


def labels(column: pd.Series) -> Array:
    """1, 0, or NaN where a cell is neither."""

    def parse(texts: pd.Series) -> Array:
        number = numbers(texts.str.replace(",", "."), "point")
        spelt = keywords(texts).map(_LABELS).to_numpy(np.float64)
        return np.asarray(np.where(np.isin(number, (-1, 0, 1)), number == 1, spelt))

    return by_distinct(column, parse)


def keywords(texts: pd.Series) -> pd.Series:
    """One spelling for words that people type: any case, width or final period."""
    plain = texts.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    return plain.str.replace(r"([a-z])\.$", r"\1", regex=True)


def as_lists(column: pd.Series, whole: pd.Index | None = None) -> pd.Series:
    """Each cell with LIST_SEPARATOR after every entry. A cell that is in `whole` is one entry."""
    # "NA" may be an item. A lone "nan" or "None" is how pandas and Python print an empty cell.
    texts = column.mask(is_missing_word(column) & (column != "NA")).fillna("")
    single = texts.isin([] if whole is None else whole)
    lists = texts.mask(single, "")
    if lists.str.match(r"[\[(]").any():  # as Python, NumPy or JSON print a list
        lists = lists.str.replace(r"""^[\[(]\s*|\s*[\])]$|["']""", "", regex=True)
        lists = lists.str.replace(r"\s*\n\s*", " ", regex=True)
    marks = (mark for mark in LIST_SEPARATORS if lists.str.contains(mark, regex=False).any())
    lists = lists.str.replace(next(marks, LIST_SEPARATOR), LIST_SEPARATOR).mask(single, texts)
    return lists.mask((lists != "") & ~lists.str.endswith(LIST_SEPARATOR), lists + LIST_SEPARATOR)


def split_lists(
    column: pd.Series, whole: pd.Index | None = None, keep_blanks: bool = False
) -> tuple[pd.Series, Array]:
    """The entries of every cell end to end, and the row that each came from."""
    lists = pc.split_pattern(pa.array(as_lists(column, whole)), LIST_SEPARATOR)
    entries = pd.Series(pc.utf8_trim_whitespace(pc.list_flatten(lists)), dtype="str")
    owner = np.asarray(pc.list_parent_indices(lists))
    blank = (entries == "").to_numpy()
    kept = np.diff(owner, append=-1) == 0 if keep_blanks else ~blank
    return entries.mask(blank)[kept].reset_index(drop=True).rename(column.name), owner[kept]
