"""The rows that come with a user's module: read once, then made into runs and fed to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from canviz.adapters.feeder import (
    Encoder,
    Feeder,
    Slots,
    sample_columns,
)
from canviz.adapters.item_columns import ItemColumn, item_columns
from canviz.adapters.labels import is_click, label_columns
from canviz.adapters.sample import NO_HISTORY, Layout, Sample, read_sample, refit
from canviz.adapters.sample_run import require_same_cases, sample_run
from canviz.data.batch import Dataset
from canviz.errors import InputError
from canviz.runs.run import Run
from canviz.tables.reader import Rows


@dataclass
class AdapterRows:
    """`told` has the columns that the user named, by role. `skipped` are no inputs of the model."""

    rows: Rows
    told: Mapping[str, Any]
    layout: Layout
    encoder: Encoder
    item_columns: Sequence[str]
    items: Rows | None
    skipped: list[str]

    @property
    def sample(self) -> Sample:
        """The rows, with a first guess at the label."""
        return self._read[0]

    @property
    def doubt(self) -> InputError | None:
        """Several columns may look like the label. That is an error only if there is one output."""
        return self._read[1]

    @cached_property
    def run(self) -> Run:
        """The `sample` as a run with no models."""
        return self._run(self.sample, self.skipped)

    def labelled(self, label: str) -> Sample:
        """The `sample`, with this column as its label."""
        if label == self.sample.roles["label"]:
            return self.sample
        return replace(self.sample, found=self.sample.found | {"label": [label]})

    def run_with(self, label: str, labels: Collection[str]) -> Run:
        """The run of one `label`. None of the model's `labels` is a field."""
        if self.labelled(label) is self.sample and len(labels) == 1:
            return self.run
        run = self._run(self.labelled(label), [*self.skipped, *labels])
        if len(labels) == 1 or is_click(label):
            return run
        # The history is not of this outcome, so it is not worded as one.
        source = run.about.source.model_copy(update={"data_options": {"targets": [label]}})
        words = {"action_word": f"marked {label}", "source": source}
        return replace(run, about=run.about.model_copy(update=words))

    def feeder(self, sample: Sample, data: Dataset) -> Feeder:
        """For the cases of `data`, which must be those of the `sample`."""
        if sample is not self.sample or data is not self.run.data:
            require_same_cases(sample, data)
        of_items = self._of_items
        if sample.per_behaviour is not self.sample.per_behaviour:
            of_items = item_columns(sample, self.item_columns, self.skipped)
        return self._feeder(sample, of_items, data)

    def feeder_of(self, rows: Rows, like: Sample) -> Feeder:
        """For other `rows`, which need no label, laid out as those that they are `like`."""
        named = [history.column for history in like.histories if history.column != NO_HISTORY]
        told = {"item": like.roles["item"], "history": named, "label": [], "user": [], "time": []}
        new = read_sample(rows, told, self.layout, None, ("item",))
        beside = {name: n for name, n in like.per_behaviour.items() if name in new.columns}
        if named:
            histories = [refit(new.columns, old, named, self.layout) for old in like.histories]
            if self.layout.length is None and (cut := [h for h in histories if h.cut]):
                raise InputError(
                    f"{cut[0].column!r} is longer in these rows than the {cut[0].slots} that the "
                    "model was opened with. Give the length that it takes, with length=."
                )
            new = replace(new, per_behaviour=beside, histories=histories)
        of_items = [
            column
            for column in self._of_items
            if {*filter(None, [column.of_candidate]), *column.of_behaviours} <= new.columns.keys()
        ]
        return self._feeder(new, of_items, sample_run(new, of_items, None, "", ()).data)

    @cached_property
    def _read(self) -> tuple[Sample, InputError | None]:
        try:
            return read_sample(self.rows, self.told, self.layout), None
        except InputError as error:
            if self.told["label"] is not None:
                raise
            unlabelled = read_sample(
                self.rows, {**self.told, "label": []}, self.layout, None, ("item",)
            )
            if len(columns := label_columns(unlabelled)) < 2:
                raise
            return read_sample(self.rows, {**self.told, "label": columns[0]}, self.layout), error

    @cached_property
    def _of_items(self) -> list[ItemColumn]:
        return item_columns(self.sample, self.item_columns, self.skipped)

    def _run(self, sample: Sample, skipped: list[str]) -> Run:
        title = Path(self.rows).name if isinstance(self.rows, str | PathLike) else "Sample rows"
        of_items = [column for column in self._of_items if column.of_candidate not in skipped]
        return sample_run(sample, of_items, self.items, title, skipped)

    def _feeder(self, sample: Sample, of_items: list[ItemColumn], data: Dataset) -> Feeder:
        slots = [Slots(h.slots, h.pads_left, h.length_columns, h.cut) for h in sample.histories]
        columns = sample_columns(sample, of_items, data, self.encoder)
        return Feeder(data, columns, slots, self.layout, self.encoder)
