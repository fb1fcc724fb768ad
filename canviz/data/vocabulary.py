"""Raw field values to the codes and standardised numbers that a model reads."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.arrays import Array, sigmoid
from canviz.data.schema import (
    MAX_TAGS,
    PADDING,
    RESERVED_CODES,
    TAG_SEPARATOR,
    UNKNOWN,
    Field,
    Kind,
    Side,
    Target,
)
from canviz.errors import InputError

Encoded = dict[str, Array]
"""By field name: codes [rows], tag codes [rows, MAX_TAGS] or numbers [rows]."""


@dataclass(frozen=True)
class Vocabulary:
    values: dict[str, pd.Index]  # by field; a value's code is its index plus RESERVED_CODES

    def encode(self, fields: Iterable[Field], table: pd.DataFrame) -> Encoded:
        return {field.name: self._encode_column(field, table[field.name]) for field in fields}

    def _encode_column(self, field: Field, column: pd.Series) -> Array:
        if field.kind == "number":
            standardised = (_signed_log(column) - field.mean) / field.scale
            return np.asarray(np.nan_to_num(standardised).clip(-6, 6).astype(np.float32))
        row_value, distinct = pd.factorize(column)
        texts = pd.Series(distinct, dtype="str")
        # One extra last entry, which factorize's -1 for a missing value picks.
        if field.kind == "category":
            return np.asarray(np.append(self._codes(field, texts), np.int32(UNKNOWN))[row_value])
        tags = _split_tags(texts)
        codes = np.full((len(texts) + 1, MAX_TAGS), PADDING, np.int32)
        codes[-1, 0] = UNKNOWN
        codes[tags.index, tags.groupby(level=0).cumcount()] = self._codes(field, tags)
        return np.asarray(codes[row_value])

    def _codes(self, field: Field, texts: pd.Series) -> Array:
        found = self.values[field.name].get_indexer(pd.Index(texts))
        return np.asarray(np.where(found < 0, UNKNOWN, found + RESERVED_CODES).astype(np.int32))


def fit_field(
    name: str, side: Side, kind: Kind, column: pd.Series, uses: Array, min_count: int, most: int
) -> tuple[Field, pd.Index]:
    """Learn a field from the rows of `column`, each used `uses` times in training."""
    if kind == "number":
        numbers = _signed_log(column)
        numbers = numbers[(uses > 0) & np.isfinite(numbers)]
        mean, scale = (numbers.mean(), numbers.std()) if len(numbers) else (0.0, 1.0)
        return Field(name=name, side=side, kind=kind, mean=mean, scale=scale or 1.0), pd.Index([])
    counts = pd.Series(uses).groupby(column.array, observed=True).sum()
    counts.index = counts.index.astype("str")
    if kind == "tags":
        tags = _split_tags(pd.Series(counts.index))
        counts = pd.Series(counts.to_numpy()[tags.index]).groupby(tags.array).sum()
    values = counts[counts >= min_count].sort_index().nlargest(most).index.sort_values()
    return Field(name=name, side=side, kind=kind, size=len(values) + RESERVED_CODES), values


def fit_target(name: str, column: pd.Series) -> Target:
    known = column.dropna()
    if known.nunique() < 2:
        raise InputError(f"The second label {name!r} does not vary in the training cases.")
    if known.isin([0, 1]).all():
        return Target(name=name, binary=True)
    logarithms = _signed_log(known)
    return Target(name=name, binary=False, mean=logarithms.mean(), scale=logarithms.std())


def encode_target(target: Target, column: pd.Series) -> Array:
    """What the network is trained to give. NaN stays NaN."""
    values = column.to_numpy(float) if target.binary else _signed_log(column)
    return np.asarray((values - target.mean) / target.scale, np.float32)


def decode_target(target: Target, output: Array) -> Array:
    """A probability, or a number in the column's own unit."""
    if target.binary:
        return sigmoid(output)
    logarithm = output * target.scale + target.mean
    return np.asarray(np.sign(logarithm) * np.expm1(np.abs(logarithm)))


def _split_tags(texts: pd.Series) -> pd.Series:
    return texts.str.split(TAG_SEPARATOR).explode().groupby(level=0).head(MAX_TAGS).astype("str")


def _signed_log(column: pd.Series) -> Array:
    """Prices and counts have long tails, which would swamp a plain standardisation."""
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(np.sign(numbers) * np.log1p(np.abs(numbers)))
