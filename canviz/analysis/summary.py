"""Results over many cases that a run stores, so that pages draw without running a model."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np

from canviz.anatomy import Anatomy, Need
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.splits import sample
from canviz.model import Model
from canviz.progress import Progress, silent

EXAMPLES = 8


@dataclass(frozen=True)
class Arrays:
    """A dataclass of arrays. A stored one that lacks any of today's is measured again."""

    @classmethod
    def key(cls) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def arrays(self) -> dict[str, Array]:
        return {name: np.array(getattr(self, name), order="C") for name in self.names()}


@dataclass(frozen=True)
class Summary(Arrays, ABC):
    """Of one model."""

    needs: ClassVar[tuple[Need, ...]]

    @classmethod
    def applies(cls, anatomy: Anatomy) -> bool:
        return not anatomy.lacks(*cls.needs)

    @classmethod
    @abstractmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        """Measure on the given cases."""


def at_most(data: Dataset, rows: Array, cases: int) -> Array:
    """A fixed sample of the rows; a smaller one where histories are long."""
    length = data.cases.history_length[rows].mean() if len(rows) else 0
    return sample(rows, max(int(cases * min(1, 100 / max(length, 1))), 20), seed=0)


def affordable(model: Model, cases: int) -> int:
    """Fewer, for a model that needs a full pass for every subset of a history."""
    return cases if model.anatomy.quick else cases // 5


class TopCases:
    """Keeps the cases with the highest values in each column, in constant memory."""

    def __init__(self, columns: int) -> None:
        self.values = np.full((EXAMPLES, columns), -np.inf, np.float32)
        self.cases = np.full((EXAMPLES, columns), -1, np.int32)

    def add(self, cases: Array, values: Array) -> None:
        """`values` is [cases, columns], NaN where a case does not count."""
        values = np.vstack([self.values, np.where(np.isnan(values), -np.inf, values)])
        cases = np.vstack([self.cases, np.repeat(cases[:, None], values.shape[1], axis=1)])
        best = np.argsort(-values, axis=0, kind="stable")[:EXAMPLES]
        self.values = np.take_along_axis(values, best, 0).astype(np.float32)
        self.cases = np.take_along_axis(cases, best, 0).astype(np.int32)
