"""A model that cannot be run here, known by the scores, attention and gates that it once gave."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.adapters.adapter import Adapter
from canviz.adapters.item_columns import item_columns
from canviz.adapters.names import DEFAULT_NAME, model_names
from canviz.adapters.sample import Layout, Sample, listing, read_sample
from canviz.adapters.sample_run import require_same_cases, sample_run
from canviz.adapters.traces import assemble_trace
from canviz.arrays import Array, group_sums, logit_of
from canviz.capabilities import UNLABELLED, AnySite, AttentionSite, Capabilities, GateSite, Site
from canviz.data.batch import Batch
from canviz.errors import InputError
from canviz.model import UNCHANGED, Interventions, Model, Trace
from canviz.runs.manifest import Metrics
from canviz.runs.run import ModelInfo, Run
from canviz.tables.column import is_list, list_lengths
from canviz.tables.reader import Rows

_RECORDED = re.compile(r"(?:(.+?)_)?(?:(logit|score)|(attention|gates)(?:_(.+))?)", re.IGNORECASE)
_Columns = dict[tuple[str, int], str]  # of one model, by what is recorded and of which history


@dataclass(frozen=True)
class RecordedModel(Model):
    """It gives what was recorded for a stored case, and cannot be changed."""

    capabilities: Capabilities
    logits: Array
    stops: Array  # [cases, sequences]: where each history ends in the next two
    attention: dict[int, tuple[Array, Array]]  # by sequence: [behaviours, 1], on padding [cases, 1]
    gates: dict[int, Array]  # by sequence: [behaviours, width]

    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        if edit:
            raise ValueError("A recording cannot be asked again.")
        entries = [
            self.stops[batch.rows, number][history.batch_index] - 1 - history.back
            for number, history in enumerate(batch.histories)
        ]
        attention = {
            number: (weights[entries[number]], on_padding[batch.rows])
            for number, (weights, on_padding) in self.attention.items()
        }
        values = [recorded[entries[number]] for number, recorded in self.gates.items()]
        gates = [(value, logit_of(value)) for value in values]
        return assemble_trace(self.capabilities, batch, self.logits[batch.rows], attention, gates)


class Recording(Adapter):
    """Rows with `NAME_logit` or `NAME_score`, and perhaps `NAME_attention` and `NAME_gates`."""

    def __init__(
        self,
        rows: Rows,
        *,
        items: Rows | None = None,
        pad: int | str = 0,
        newest_first: bool = False,
        **roles: Any,
    ) -> None:
        if unknown := roles.keys() - {"user", "item", "label", "time", "history"}:
            raise InputError(f"canviz.recorded has no option {unknown.pop()!r}.")
        self._rows, self._items, self._roles = rows, items, roles
        self._layout = Layout(pad, newest_first=newest_first)

    def run_of_rows(self, output: str = "") -> Run:
        sample, recorded = (
            self._sample,
            [name for of_model in self._columns.values() for name in of_model.values()],
        )
        title = Path(self._rows).name if isinstance(self._rows, str | PathLike) else "Recorded rows"
        return sample_run(sample, item_columns(sample, (), recorded), self._items, title, recorded)

    def models(self, run: Run) -> dict[str, ModelInfo]:
        require_same_cases(self._sample, run.data)
        models = {}
        for name, columns in self._columns.items():
            model = _model(self._sample, columns, [s.name for s in run.data.schema.sequences])
            metrics = Metrics.of(run.data.cases, model.logits)
            models[name] = ModelInfo(model.capabilities, model.logits, metrics, _constant(model))
        return models

    @cached_property
    def _sample(self) -> Sample:
        return read_sample(self._rows, self._roles, self._layout, not_histories=_RECORDED)

    @cached_property
    def _columns(self) -> dict[str, _Columns]:
        """By the model's name."""
        histories, found = (
            [h.column for h in self._sample.histories],
            dict[str, _Columns](),
        )
        for column in self._sample.columns:
            if match := _RECORDED.fullmatch(column):
                model, number, lists, history = match.groups()
                if lists and history not in (
                    [None, *histories] if len(histories) == 1 else histories
                ):
                    raise InputError(
                        f"{column!r} should end in the history's name: _{' or _'.join(histories)}."
                    )
                of_model = found.setdefault(model or DEFAULT_NAME, {})
                what = (number or lists).lower(), histories.index(history) if history else 0
                if what in of_model:
                    raise InputError(
                        f"{of_model[what]!r} and {column!r} record the same. Drop one."
                    )
                of_model[what] = column
        if not found:
            raise InputError(
                "A recording needs a column NAME_score or NAME_logit. "
                f"{listing(self._sample.columns)} To train on these rows, use `canviz train`."
            )
        return _by_name(found)


def _by_name(by_stem: dict[str, _Columns]) -> dict[str, _Columns]:
    """Each stem with a score is a model. Lists with none go to the one that is spelt like them."""
    usual = {stem: model_names([stem])[stem] for stem in by_stem}
    scored = [
        stem for stem, of_model in by_stem.items() if {("score", 0), ("logit", 0)} & of_model.keys()
    ]
    models: dict[str, _Columns] = {}
    for stem, of_model in by_stem.items():
        alike = [other for other in scored if usual[other] == usual[stem]]
        joins = len(alike) == 1 and not of_model.keys() & by_stem[alike[0]].keys()
        models.setdefault(alike[0] if joins else stem, {}).update(of_model)
    return {name: models[stem] for stem, name in model_names(models).items()}


def _constant(model: Model) -> Callable[[], Model]:
    return lambda: model


def _model(sample: Sample, columns: _Columns, names: list[str]) -> RecordedModel:
    if not (column := columns.get(("logit", 0)) or columns.get(("score", 0))):
        raise InputError(
            f"{next(iter(columns.values()))!r} has no _score or _logit column beside it."
        )
    is_score = ("logit", 0) not in columns
    logits = _numbers(column, sample.columns[column], 0, bounded=is_score)
    logits = logit_of(logits) if is_score else logits
    attention, gates, heads = {}, {}, 1
    totals: list[Array] = [np.ones(1)]
    for (kind, number), column in columns.items():
        if kind in ("logit", "score"):
            continue
        history, lists = sample.histories[number], sample.columns[column]
        listed = list_lengths(lists) if is_list(lists.type) else np.array([-1])
        if (wrong := listed != history.listed).any():
            raise InputError(
                f"{column!r} should have an entry for each of {history.column!r}, and in row "
                f"{wrong.argmax()} it does not."
            )
        values = _numbers(
            column, pc.list_flatten(lists), 0 if kind == "attention" else 2, kind == "gates"
        )
        if kind == "gates":
            heads = values.shape[1] if values.ndim == 3 else 1
            gates[number] = values.reshape(len(values), -1)[history.entries]
        else:
            row, padding = np.repeat(np.arange(len(listed)), listed), np.abs(values)[:, None]
            padding[history.entries] = 0
            attention[number] = (
                values[history.entries, None],
                group_sums(padding, row, len(listed)),
            )
            totals.append(np.bincount(row, values, len(listed))[history.length > 0])
    if len({values.shape[1] for values in gates.values()}) > 1:
        raise InputError("The histories' gates differ in number.")
    gates = dict(sorted(gates.items()))
    normalised = bool(np.allclose(np.concatenate(totals), 1, atol=1e-2))
    sites: list[AnySite] = []
    for number, name in enumerate(names):
        if attention:
            sites.append(AttentionSite(name, "attention", number, normalised=normalised))
        if number in gates:
            fields = (UNLABELLED,) * gates[number].shape[1]
            sites.append(GateSite(name, "gates", number, fields=fields, heads=heads))
    capabilities = Capabilities("recorded", "Recorded", tuple(sites), rescores=False)
    stops = np.column_stack([history.length.cumsum() for history in sample.histories])
    return RecordedModel(capabilities, logits, stops, attention, gates)


def _numbers(column: str, values: pa.Array, depth: int, bounded: bool) -> Array:
    """Lists nested up to `depth` deep, each of one length, as one array."""
    shape = [len(values)]
    while is_list(values.type):
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(shape) > depth or len(lengths) != 1 or not lengths[0]:
            raise InputError(
                f"{column!r} holds lists that are nested too deep, or of several lengths."
            )
        shape, values = [*shape, lengths[0]], pc.list_flatten(values)
    numbers = pd.to_numeric(values.to_pandas(), errors="coerce").to_numpy(
        np.float32, na_value=np.nan, copy=True
    )
    if not np.isfinite(numbers).all():
        raise InputError(f"{column!r} holds a value that is missing, infinite or not a number.")
    if bounded and not 0 <= numbers.min() <= numbers.max() <= 1:
        raise InputError(
            f"{column!r} runs from {numbers.min():.3g} to {numbers.max():.3g}, not within 0 to 1."
        )
    return np.asarray(numbers.reshape(shape))
