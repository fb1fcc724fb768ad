"""An event log, sorted and coded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.splits import Attributes, Catalogue

NO_LABEL = -1


@dataclass(frozen=True)
class Rows:
    """What happened in each row of a log, in the order of `time_order`. Arrays: [events]."""

    user: Array  # row in the log's `user_ids`
    item: Array  # row in the catalogue
    time: Array
    behaviour: Array  # index into `behaviours`
    behaviours: list[str]
    clock: bool  # times are dates, not just an order
    label: Array | None = None  # real impressions: 1, 0, or NO_LABEL for a plain behaviour
    second_label: Array | None = None
    # These two are set where clicks have rows of their own, and were joined to impressions.
    shown: Array | None = None  # the impressions, which enter no history
    begins: Array | None = None  # the row itself, or its click if that was logged first

    def of_types(self, names: list[str]) -> Array:
        """Which rows have one of these behaviour types."""
        return np.asarray(np.isin(self.behaviours, names)[self.behaviour])

    @property
    def acts(self) -> Array:
        """The rows that enter histories."""
        if self.label is None:
            return np.arange(len(self.time))
        acted = self.label != 0
        return np.flatnonzero(acted if self.shown is None else acted & ~self.shown)


@dataclass(frozen=True)
class Log:
    """The rows, and what is known of their moments, users and items."""

    rows: Rows
    context: Attributes
    user_ids: pd.Index
    users: Attributes
    catalogue: Catalogue
    details: pd.DataFrame  # of each row, such as a rating: shown to people, and read by no model
    second_name: str | None = None
