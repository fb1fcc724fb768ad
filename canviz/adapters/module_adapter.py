"""`canviz.adapt`: any PyTorch module, with its rows and how a batch is fed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from torch import nn

from canviz.adapters import checks
from canviz.adapters.adapter import Adapter
from canviz.adapters.discovery.survey import Findings, Survey, Wishes, record
from canviz.adapters.feeder import (
    Encoder,
    Feeder,
    Slots,
    Vocabularies,
    history_prefixes,
    run_columns,
    sample_columns,
    untouched_column,
)
from canviz.adapters.hiding import measure_hiding, told_hiding
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.item_columns import ItemColumn, item_columns
from canviz.adapters.module import AdaptedModule
from canviz.adapters.outputs import is_click
from canviz.adapters.probe import Probe, probe_rows
from canviz.adapters.rivals import inexact_ranks
from canviz.adapters.runner import Feed, Runner, Wiring
from canviz.adapters.sample import NO_HISTORY, Layout, Sample, read_sample, refit, require_column
from canviz.adapters.sample_run import require_same_cases, sample_run
from canviz.adapters.submodules import Names, chosen_submodules, private_copy, unwrapped
from canviz.adapters.wiring import (
    EMPTY_NOTES,
    Outputs,
    find_outputs,
    gives_probability,
    label_columns,
    watchable,
    with_empty_histories,
)
from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.batch import Dataset
from canviz.errors import InputError
from canviz.model import score_cases
from canviz.runs.manifest import Metrics
from canviz.runs.run import ModelInfo, Run
from canviz.runs.writer import parquet_bytes, write_whole
from canviz.tables.column import is_list, list_lengths
from canviz.tables.reader import Rows, read_table
from canviz.training.recorder import gradient_norms, probe_batch, readings

_CHOICES = {
    "output": (None, "logit", "probability"),
    "padding": (None, "right", "left"),
    "hiding": (None, "compact", "pad"),
}


@dataclass
class ModuleAdapter(Adapter):
    """Describes a model. It is copied, as it is then, when a run is opened with it.

    `feed(model, batch)` returns one logit or probability a row. docs/your-model.md has the options.
    """

    model: nn.Module
    feed: Feed
    rows: Rows | None = None
    _: KW_ONLY
    name: str = "my-model"
    gates: Names = None
    attention: Names = None
    heads: int | None = None
    gate_fields: Mapping[str, int] | None = None
    gate_logits: bool = False
    output: Literal["logit", "probability"] | None = None
    predictions: Any = None
    user: str | None = None
    item: str | None = None
    label: str | Sequence[str] | Mapping[str, str] | None = None
    time: str | None = None
    history: str | Sequence[str] | None = None
    item_columns: Sequence[str] = ()
    items: Rows | None = None
    vocabulary: Vocabularies | None = None
    unknown: int | None = None
    pad: int | str = 0
    padding: Literal["right", "left"] | None = None
    length: int | None = None
    newest_first: bool = False
    hiding: Literal["compact", "pad"] | None = None
    training: str | PathLike[str] | None = None
    description: str | None = None
    attention_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.model, self._records = unwrapped(self.model), list[dict[str, Any]]()
        self._recording: AdaptedModule | None = None
        self._opened = WeakKeyDictionary[object, AdaptedModule]()
        if not callable(self.feed):
            raise InputError("The second argument is a function: feed(model, batch).")
        for option, choices in _CHOICES.items():
            if getattr(self, option) not in choices:
                raise InputError(
                    f"{option}= takes {' or '.join(map(repr, filter(None, choices)))}."
                )

    def __repr__(self) -> str:
        return f"<canviz adapter {self.name!r}: open it with canviz.open(adapter)>"

    def outputs(self) -> list[str]:
        names = [] if self.rows is None else list(self._outputs.names.values())
        return names if len(names) > 1 else []

    def run_of_rows(self, output: str = "") -> Run | None:
        if self.rows is None:
            return None
        sample, labels = self._sample_at(output), list(self._outputs.labels.values())
        if sample is self._sample and len(labels) == 1:
            return self._run_of_rows
        run, label = self._run_of(sample, [*self._not_inputs, *labels]), sample.roles["label"]
        if len(labels) == 1 or is_click(label):
            return run
        # The history is not of this outcome, so it is not worded as one.
        source = run.about.source.model_copy(update={"data_options": {"targets": [label]}})
        words = {"action_word": f"marked {label}", "source": source}
        return replace(run, about=run.about.model_copy(update=words))

    def models(self, run: Run) -> dict[str, ModelInfo]:
        data, sample = run.data, None if self.rows is None else self._sample_at(run.output)
        outputs = self._outputs if sample else None
        # All the outputs of one opening are read from one copy, and share its sites.
        known = self._opened.get(run.opening)
        model = known or self._wired(
            Runner(private_copy(self.model)), self._feeder(run, sample), outputs
        )
        if sample and (measured := _with_masked_columns(sample, model)) is not sample:
            sample, known = measured, None
            model = self._wired(model.runner, self._feeder(run, sample), outputs)
        if known is None:
            self._opened[run.opening] = model
            print("\n  ".join([f"canviz found in {self.name}:", *model.capabilities.found]))
        else:
            model = replace(model, feeder=self._feeder(run, sample))
        model = self._scoring(model, run.output)
        feeder, logits = model.feeder, score_cases(model, data)
        checks.require_steady(model, data, logits)
        if sample:
            untouched = partial(untouched_column, sample, feeder, self._encoder)
            checks.require_untouched(model, logits, untouched)
        if (predictions := self._predictions(model.wiring)) is not None:
            checks.require_predictions(model, logits, predictions)
        model = self._explainable(model)
        records = self._training_table(model.capabilities)
        info = ModelInfo(
            capabilities=model.capabilities,
            logits=logits,
            metrics=Metrics.of(data.cases, logits),
            load=lambda: model,
            parameters=sum(weight.numel() for weight in self.model.parameters()),
            records=records.copy,
            known_items=feeder.known_items(),
            score_new=partial(self._score_new, model, run, sample),
        )
        return {self.name: info}

    def record(
        self,
        step: int,
        loss: Any = None,
        validation_auc: Any = None,
        validation_loss: Any = None,
    ) -> None:
        """Take a reading for the Training page. Call it while the gradients are still there."""
        if self.rows is None:
            raise InputError(
                "record() reads gates and attention on the adapter's rows: pass rows=."
            )
        # A copy: a pass can change weights, as a lookup with max_norm does.
        runner = Runner(private_copy(self.model))
        if self._recording is None:
            feeder = self._feeder(self._run_of_rows, self._sample)
            self._recording = self._wired(runner, feeder, self._outputs)
        model = replace(self._recording, runner=runner)
        self._recording, batch = model, probe_batch(model.feeder.data)
        given = {"loss": loss, "validation_auc": validation_auc, "validation_loss": validation_loss}
        self._records.append(
            {"step": int(step)}
            | {
                key: float(v.item() if hasattr(v, "item") else v)
                for key, v in given.items()
                if v is not None
            }
            | gradient_norms(
                self.model, lambda name: model.part_of(name) or _group(name, self.model)
            )
            | readings(batch, model.trace(batch), model.capabilities)
        )

    def save_training(self, path: str | PathLike[str]) -> None:
        """Write the readings so far, for `training=` in a later process."""
        write_whole(Path(path), parquet_bytes(pd.DataFrame(self._records)))

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.pad, self.padding, self.length, self.newest_first)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.vocabulary or {}, self.unknown)

    @cached_property
    def _told(self) -> dict[str, Any]:
        told = {role: getattr(self, role) for role in ("user", "item", "time", "history")}
        labels = self.label.values() if isinstance(self.label, Mapping) else self.label
        return told | {"label": labels if isinstance(labels, str | None) else list(labels)[:1]}

    @cached_property
    def _sample(self) -> Sample:
        return self._read[0]

    @cached_property
    def _read(self) -> tuple[Sample, InputError | None]:
        """Several columns may look like the label. That is an error only if there is one output."""
        assert self.rows is not None
        try:
            return read_sample(self.rows, self._told, self._layout), None
        except InputError as error:
            if self.label is not None:
                raise
            sample = read_sample(
                self.rows, self._told | {"label": []}, self._layout, None, ("item",)
            )
            if len(columns := label_columns(sample)) < 2:
                raise
            return read_sample(self.rows, self._told | {"label": columns[0]}, self._layout), error

    @cached_property
    def _outputs(self) -> Outputs:
        """Found on a copy of its own, which is let go at once."""
        feeder = self._feeder(self._run_of_rows, self._sample)
        runner, (sample, doubt) = Runner(private_copy(self.model)), self._read
        outputs = find_outputs(runner, Wiring(self.feed), feeder, sample, self.label)
        if doubt and len(outputs.labels) == 1 and not outputs.left_out:
            raise doubt
        return outputs

    def _sample_at(self, output: str) -> Sample:
        """With the label of the `output` of this name, or else of the first."""
        by_name = {name: self._outputs.labels[key] for key, name in self._outputs.names.items()}
        label = by_name.get(output) or next(iter(by_name.values()))
        if label == self._sample.roles["label"]:
            return self._sample
        return replace(self._sample, found=self._sample.found | {"label": [label]})

    @cached_property
    def _not_inputs(self) -> list[str]:
        return [self.predictions] if isinstance(self.predictions, str) else []

    @cached_property
    def _of_items(self) -> list[ItemColumn]:
        return item_columns(self._sample, self.item_columns, self._not_inputs)

    @cached_property
    def _run_of_rows(self) -> Run:
        return self._run_of(self._sample, self._not_inputs)

    def _run_of(self, sample: Sample, skipped: list[str]) -> Run:
        title = Path(self.rows).name if isinstance(self.rows, str | PathLike) else "Sample rows"
        of_items = [column for column in self._of_items if column.of_candidate not in skipped]
        return sample_run(sample, of_items, self.items, title, skipped)

    def _predictions(self, wiring: Wiring) -> Array | None:
        """The user's own, for the output that is scored."""
        given, several = self.predictions, len(wiring.outputs) > 1
        if isinstance(given, Mapping):
            given = given.get(wiring.output, given.get(wiring.outputs[wiring.output]))
            several = False
        if isinstance(given, str):
            columns = self._sample.columns if self.rows is not None else {}
            given = columns[require_column(columns, given, "predictions=")].to_pandas()
        if given is None:
            return None
        given = np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)
        number = list(wiring.outputs).index(wiring.output)
        if several and given.ndim == 2 and given.shape[1] > 1:
            given = given[:, number]
        elif number:
            return None  # one list of them is the first output's
        return np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), float)

    def _score_new(
        self,
        model: AdaptedModule,
        run: Run,
        sample: Sample | None,
        rows: Rows,
        as_cases: Callable[[], Dataset],
    ) -> Array:
        """The logits of other `rows`, laid out as the adapter's own are."""
        if sample is None:
            run = replace(run, data=as_cases())
            return score_cases(replace(model, feeder=self._feeder(run, None)), run.data)
        histories = [history.column for history in sample.histories if history.column != NO_HISTORY]
        told = {
            "item": sample.roles["item"],
            "history": histories,
            "label": [],
            "user": [],
            "time": [],
        }
        left = sample.histories[0].pads_left
        layout = replace(self._layout, padding="left" if left else "right")
        new = read_sample(rows, told, layout, None, ("item",))
        beside = {name: n for name, n in sample.per_behaviour.items() if name in new.columns}
        new = replace(
            new,
            per_behaviour=beside,
            histories=[
                refit(new.columns, history, histories, layout) if histories else fresh
                for history, fresh in zip(sample.histories, new.histories, strict=True)
            ],
        )
        of_items = [
            column
            for column in self._of_items
            if {*filter(None, [column.of_candidate]), *column.of_behaviours} <= new.columns.keys()
        ]
        data = sample_run(new, of_items, None, "", ()).data
        columns = sample_columns(new, of_items, data, self._encoder)
        feeder = Feeder(data, columns, _slots(new), layout, self._encoder)
        return score_cases(replace(model, feeder=feeder), data)

    def _feeder(self, run: Run, sample: Sample | None) -> Feeder:
        data, encode = run.data, self._encoder
        if sample is None:
            columns, left = run_columns(run, encode), self.padding == "left"
            slots = [
                Slots(self.length or sequence.limit, left, (f"{prefix}_length",))
                for sequence, prefix in zip(
                    data.schema.sequences, history_prefixes(data), strict=True
                )
            ]
        else:
            if sample is not self._sample or data is not self._run_of_rows.data:
                require_same_cases(sample, data)
            of_items = self._of_items
            if sample.per_behaviour is not self._sample.per_behaviour:
                of_items = item_columns(sample, self.item_columns, self._not_inputs)
            columns = sample_columns(sample, of_items, data, encode)
            slots = _slots(sample)
        for name in encode.vocabularies:
            require_column(columns, name, "vocabulary=")
        return Feeder(data, columns, slots, self._layout, encode)

    def _explainable(self, model: AdaptedModule) -> AdaptedModule:
        """With a way to hide each history's behaviours, and any reason for inexact ranks."""
        probes = _probes(model)
        found = [told_hiding(self.hiding) if self.hiding else measure_hiding(p) for p in probes]
        notes = list(dict.fromkeys(hiding.note for hiding in found if hiding.note))
        if model.wiring.empty in EMPTY_NOTES:
            notes.append(EMPTY_NOTES[model.wiring.empty])
        inexact = ""
        if self.rows is not None:
            inexact = inexact_ranks(max(probes, key=lambda probe: len(probe.rows)))
        pools = tuple(pool for hiding in found for pool in hiding.pools)
        held = tuple(lookup for hiding in found for lookup in hiding.held)
        ways = [hiding.way for hiding in found]
        return replace(
            model,
            wiring=replace(model.wiring, pools=pools, held=held),
            capabilities=replace(
                model.capabilities, hiding=", and ".join(notes), inexact_ranks=inexact
            ),
            ways=ways if set(ways) - {"compact"} else (),
        )

    def _scoring(self, model: AdaptedModule, output: str) -> AdaptedModule:
        """Read at the `output` of this name, or else at the first."""
        keys = [key for key, name in model.wiring.outputs.items() if name == output]
        wiring, feeder = (
            replace(model.wiring, output=(keys or [model.wiring.output])[0]),
            model.feeder,
        )
        probe = PaddedBatch(feeder, feeder.data.batch(probe_rows(feeder)))
        values, nodes = model.runner.outputs(wiring, probe), record(model.runner, wiring, probe)[1]
        is_probability = gives_probability(values[wiring.output], nodes[wiring.output], self.output)
        return replace(model, wiring=replace(wiring, gives_probability=is_probability))

    def _wired(self, runner: Runner, feeder: Feeder, outputs: Outputs | None) -> AdaptedModule:
        """With its sites. Every output is still taken for a logit."""
        histories = [sequence.name for sequence in feeder.data.schema.sequences]
        if self.rows is not None:
            histories = [history.column for history in self._sample.histories]
        wishes = Wishes(
            chosen_submodules(runner.module, self.gates, histories, "gates"),
            chosen_submodules(runner.module, self.attention, histories, "attention"),
            self.heads,
            self.gate_fields,
            self.gate_logits,
            self.attention_names,
        )
        outputs = outputs or find_outputs(runner, Wiring(self.feed), feeder, None, self.label)
        wiring = Wiring(self.feed, outputs.names, next(iter(outputs.names)))
        wiring = with_empty_histories(runner, wiring, feeder)
        probe = PaddedBatch(feeder, feeder.data.batch(probe_rows(feeder)))
        if watched := watchable(runner, wiring, probe):
            wiring, found = watched, Survey(runner, watched, feeder, probe, wishes).findings()
        else:
            found = Findings(lines=("Nothing inside: its scores change when it is watched.",))
        lines = [*found.lines, *outputs.lines]
        if not feeder.has_history:
            lines.append("No history. If a column is one, name it with history=.")
        capabilities = Capabilities(
            kind="adapted",
            description=self.description or type(self.model).__name__,
            sites=found.sites,
            reads_history=feeder.has_history,
            takes_empty_history=wiring.empty != "never",
            found=tuple(lines or ["No attention, gates or embeddings."]),
        )
        return AdaptedModule(runner, wiring, feeder, capabilities, found.hooks, found.parts)

    def _training_table(self, capabilities: Capabilities) -> pd.DataFrame:
        table = pd.DataFrame(self._records)
        if self.training is not None:
            table = read_table(self.training).rows.to_pandas()
            require_column(dict(table), "step", "training=")
        if "gate_shut" in table and capabilities.has_gates:
            recorded, present = len(table["gate_shut"].iloc[0]), len(capabilities.gate_sites)
            if recorded != present:
                raise InputError(
                    f"training= has readings of {recorded} gates; the model has {present}."
                )
        return table


def _probes(model: AdaptedModule) -> list[Probe]:
    histories = range(len(model.feeder.slots))
    return [Probe(model.runner, model.wiring, model.feeder, number) for number in histories]


def _with_masked_columns(sample: Sample, model: AdaptedModule) -> Sample:
    """With the lists that only the model shows to be part of a history, by masking them with it."""
    found = {}
    for probe in (probe for probe in _probes(model) if len(probe.rows)):
        listed = sample.histories[probe.sequence].listed
        for name in model.feeder.read_columns():
            values = sample.columns[name]
            if sample.beside(name) is None and is_list(values.type):
                fits = np.array_equal(list_lengths(values), listed)
                if fits and checks.masked_with_history(probe, name):
                    found[name] = probe.sequence
    return replace(sample, per_behaviour={**sample.per_behaviour, **found}) if found else sample


def _slots(sample: Sample) -> list[Slots]:
    return [Slots(h.slots, h.pads_left, h.length_columns, h.cut) for h in sample.histories]


def _group(name: str, module: nn.Module) -> str:
    holder = module.get_submodule(name.rpartition(".")[0])
    return "embeddings" if isinstance(holder, nn.Embedding | nn.EmbeddingBag) else "tower"
