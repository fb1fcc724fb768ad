"""Results over many cases that a run stores, so that pages draw without running a model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Self, get_args, get_origin

import numpy as np

from canviz.arrays import Array
from canviz.capabilities import Capabilities, Need
from canviz.data.batch import Dataset
from canviz.data.splits import sample
from canviz.model import Model
from canviz.progress import Progress, silent

EXAMPLES = 8


@dataclass(frozen=True)
class Arrays:
    """A result that is stored as named arrays. Its fields are arrays, numbers, dataclasses of
    those, or lists of such dataclasses. A part's name is its path, such as `heads.0.auc.low`."""

    @classmethod
    def key(cls) -> str:
        """What its file is called."""
        return re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def from_arrays(cls, stored: Mapping[str, Array]) -> Self | None:
        """The reverse of `arrays`. None if any is missing, so that it is measured again."""
        try:
            result: Self = _rebuilt(cls, "", stored)
        except KeyError:
            return None
        return result

    def arrays(self) -> dict[str, Array]:
        """All that it holds, by name."""
        return _flattened(self, "")


def _flattened(value: Any, prefix: str) -> dict[str, Array]:
    parts: Iterable[tuple[object, Any]]
    if isinstance(value, list):
        parts = enumerate(value)
    elif is_dataclass(value):
        parts = ((field.name, getattr(value, field.name)) for field in fields(value))
    else:
        return {prefix[:-1]: np.array(value, order="C")}
    return {k: v for name, part in parts for k, v in _flattened(part, f"{prefix}{name}.").items()}


def _rebuilt(kind: Any, prefix: str, stored: Mapping[str, Array]) -> Any:
    if get_origin(kind) is list:
        numbers = {
            name[len(prefix) :].partition(".")[0] for name in stored if name.startswith(prefix)
        }
        return [_rebuilt(get_args(kind)[0], f"{prefix}{n}.", stored) for n in range(len(numbers))]
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(
            **{f.name: _rebuilt(f.type, f"{prefix}{f.name}.", stored) for f in fields(kind)}
        )
    array = stored[prefix[:-1]]
    return kind(array) if kind in (int, float) else array


@dataclass(frozen=True)
class Summary(Arrays, ABC):
    """Of one model."""

    needs: ClassVar[tuple[Need, ...]]

    @classmethod
    def applies(cls, capabilities: Capabilities) -> bool:
        """Whether a model with these `capabilities` has what this `needs`."""
        return not capabilities.lacks(*cls.needs)

    @classmethod
    @abstractmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        """Measure the `model` on the cases `rows` of `data`."""


def at_most(data: Dataset, rows: Array, cases: int) -> Array:
    """A fixed sample of the rows; a smaller one where histories are long."""
    length = data.cases.history_length[rows].mean() if len(rows) else 0
    return sample(rows, max(int(cases * min(1, 100 / max(length, 1))), 20), seed=0)


def affordable(model: Model, cases: int) -> int:
    """Fewer, for a model that needs a full pass for every subset of a history."""
    return cases if model.capabilities.separable else cases // 5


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
