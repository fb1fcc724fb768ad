"""The model under test, and what the checks have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

from canviz.analysis.bootstrap import Estimate, paired_difference
from canviz.analysis.summary import at_most
from canviz.arrays import Array
from canviz.metrics import auc
from canviz.model import Model
from canviz.progress import Progress, silent
from canviz.report.wording import count, model_label
from canviz.workspace import Workspace

if TYPE_CHECKING:
    from canviz.nn.loaded import LoadedRanker

CASES = 8_000


@dataclass(frozen=True)
class Subject:
    """One model of a run, by its `name`."""

    space: Workspace
    name: str
    progress: Progress = silent

    @property
    def label(self) -> str:
        """Its name as sentences spell it."""
        return model_label(self.name)

    @property
    def colour(self) -> str:
        """Its colour in charts."""
        return self.space.colours[self.name]

    @property
    def model(self) -> Model:
        """The model, loaded."""
        return self.space.run.model(self.name)

    @property
    def ranker(self) -> LoadedRanker:
        """The model with its layers. Only one that canviz trained has them."""
        self.space.require(self.name, "layers")
        return cast("LoadedRanker", self.model)

    @cached_property
    def rows(self) -> Array:
        """The cases that checks are measured on."""
        return self.some_of(self.space.rows(None))

    def some_of(self, rows: Array) -> Array:
        """As many of these cases as the model can score quickly."""
        return at_most(
            self.space.data,
            rows,
            CASES if self.space.capabilities(self.name).separable else CASES // 3,
        )

    def lacks_layers(self) -> str | None:
        """Why its layers cannot be reached, if they cannot."""
        return self.space.lacks(self.name, "rescoring", "layers")

    def lacks_rescoring(self) -> str | None:
        """Why it cannot be asked again, if it cannot."""
        return self.space.lacks(self.name, "rescoring")

    def gap(self, rows: Array, logits: Array, against: Array | None = None) -> Estimate:
        """In AUC, from the model's own logits unless others are given."""
        cases = self.space.data.cases
        against = self.space.run.logits[self.name][rows] if against is None else against
        return paired_difference(cases.label[rows], cases.user_code[rows], logits, against).auc

    def change(self, rows: Array, logits: Array) -> dict[str, float]:
        """The columns that most checks' tables have."""
        gap, area = self.gap(rows, logits), auc(self.space.data.cases.label[rows], logits)
        return {"auc": area, "auc_change": gap.value, "low": gap.low, "high": gap.high}

    def basis(self, rows: Array) -> str:
        """A sentence on what a check was measured on."""
        return (
            f"On {count(len(rows), 'held-out case')}, with intervals by {self.space.wording.user}."
        )
