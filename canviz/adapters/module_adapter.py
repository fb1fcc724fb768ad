"""`canviz.adapt`: any PyTorch module, with its rows and how a batch is fed."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch import nn

from canviz.adapters import checks
from canviz.adapters.adapter import Adapter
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
from canviz.adapters.probe import Probe
from canviz.adapters.rivals import inexact_ranks
from canviz.adapters.runner import Feed, Runner, Wiring
from canviz.adapters.sample import Layout, Sample, read_sample, require_column
from canviz.adapters.sample_run import require_same_cases, sample_run
from canviz.adapters.submodules import Names, find_hooks, likely_submodules, private_copy, unwrapped
from canviz.capabilities import Capabilities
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
    label: str | None = None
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
        if not callable(self.feed):
            raise InputError("The second argument is a function: feed(model, batch).")
        for option, choices in _CHOICES.items():
            if getattr(self, option) not in choices:
                raise InputError(
                    f"{option}= takes {' or '.join(map(repr, filter(None, choices)))}."
                )

    def __repr__(self) -> str:
        return f"<canviz adapter {self.name!r}: open it with canviz.open(adapter)>"

    def run_of_rows(self) -> Run | None:
        return None if self.rows is None else self._run_of_rows

    def models(self, run: Run) -> dict[str, ModelInfo]:
        data, runner = run.data, Runner(private_copy(self.model).requires_grad_(False))
        sample = None if self.rows is None else self._sample
        model = self._wired(runner, self._feeder(run, sample), self.output)
        if sample and (measured := _with_masked_columns(sample, model)) is not sample:
            sample, model = measured, self._wired(runner, self._feeder(run, measured), self.output)
        feeder, logits = model.feeder, score_cases(model, data)
        checks.require_steady(model, data, logits)
        if sample:
            untouched = partial(untouched_column, sample, feeder, self._encoder)
            checks.require_untouched(model, logits, untouched)
        if self.predictions is not None:
            checks.require_predictions(model, logits, self._predictions)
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
        feeder = self._feeder_of_rows
        # A whole copy: a pass can change weights, as a lookup with max_norm does.
        live = Runner(private_copy(self.model))
        model, batch = self._wired(live, feeder, "logit"), probe_batch(feeder.data)
        given = {"loss": loss, "validation_auc": validation_auc, "validation_loss": validation_loss}
        self._records.append(
            {"step": int(step)}
            | {
                key: float(v.item() if hasattr(v, "item") else v)
                for key, v in given.items()
                if v is not None
            }
            | gradient_norms(self.model, lambda name: _group(name, self.model, model.wiring))
            | readings(batch, model.trace(batch))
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
    def _sample(self) -> Sample:
        assert self.rows is not None
        told = {role: getattr(self, role) for role in ("user", "item", "label", "time", "history")}
        return read_sample(self.rows, told, self._layout)

    @cached_property
    def _not_inputs(self) -> list[str]:
        return [self.predictions] if isinstance(self.predictions, str) else []

    @cached_property
    def _of_items(self) -> list[ItemColumn]:
        return item_columns(self._sample, self.item_columns, self._not_inputs)

    @cached_property
    def _run_of_rows(self) -> Run:
        title = Path(self.rows).name if isinstance(self.rows, str | PathLike) else "Sample rows"
        return sample_run(self._sample, self._of_items, self.items, title, self._not_inputs)

    @cached_property
    def _feeder_of_rows(self) -> Feeder:
        return self._feeder(self._run_of_rows, self._sample)

    @property
    def _predictions(self) -> Any:
        given = self.predictions
        if isinstance(given, str):
            columns = self._sample.columns if self.rows is not None else {}
            given = columns[require_column(columns, given, "predictions=")].to_pandas()
        given = given.detach().cpu() if hasattr(given, "detach") else given
        return pd.to_numeric(np.ravel(np.asarray(given)), errors="coerce").astype(float)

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
            require_same_cases(sample, data)
            of_items = self._of_items
            if sample is not self._sample:
                of_items = item_columns(sample, self.item_columns, self._not_inputs)
            columns = sample_columns(sample, of_items, data, encode)
            slots = [Slots(h.slots, h.pads_left, h.length_columns, h.cut) for h in sample.histories]
        for name in encode.vocabularies:
            require_column(columns, name, "vocabulary=")
        return Feeder(data, columns, slots, self._layout, encode)

    def _explainable(self, model: AdaptedModule) -> AdaptedModule:
        """With a way to hide each history's behaviours, and any reason for inexact ranks."""
        probes = _probes(model)
        found = [told_hiding(self.hiding) if self.hiding else measure_hiding(p) for p in probes]
        notes = list(dict.fromkeys(hiding.note for hiding in found if hiding.note))
        if model.wiring.zero_nan:
            notes.append("has its NaN for an empty history taken as zero")
        inexact = ""
        if self.rows is not None:
            inexact = inexact_ranks(max(probes, key=lambda probe: len(probe.rows)))
        pools = tuple(pool for hiding in found for pool in hiding.pools)
        held = tuple(lookup for hiding in found for lookup in hiding.held)
        return AdaptedModule(
            model.runner,
            replace(model.wiring, pools=pools, held=held),
            model.feeder,
            replace(model.capabilities, hiding=", and ".join(notes), inexact_ranks=inexact),
            [hiding.way for hiding in found],
        )

    def _wired(self, runner: Runner, feeder: Feeder, output: str | None) -> AdaptedModule:
        data = feeder.data
        names, rows = [sequence.name for sequence in data.schema.sequences], checks.probe_rows(data)
        keys = names if self.rows is None else [h.column for h in self._sample.histories]
        scopes = dict(zip(keys, names, strict=True))
        probe, wiring = PaddedBatch(feeder, data.batch(rows)), Wiring(self.feed)
        empty = PaddedBatch(feeder, data.batch(rows, np.ones((len(rows), len(names)), bool)))
        likely = likely_submodules(
            runner.module, lambda: next(runner.passes(wiring, probe)).tracer.masks
        )
        if not checks.survives_empty_histories(runner, wiring, empty):
            wiring = replace(wiring, zero_nan=True)
            if not checks.survives_empty_histories(runner, wiring, empty):
                raise InputError(
                    "The model gives NaN with an empty history, which explanations start from. "
                    "A missing value in the rows can cause that too."
                )
        plain = next(runner.passes(wiring, probe, follow=True))
        wiring = replace(wiring, gives_probability=checks.gives_probability(plain, output))
        try:
            hooks = find_hooks(runner.module, self.gates, scopes, True)
            hooks += find_hooks(runner.module, self.attention, scopes, False)
            if both := {t.module for t in hooks if t.is_gate} & {
                t.module for t in hooks if not t.is_gate
            }:
                raise InputError(f"{both.pop()!r} is named both as gates and as attention.")
            wiring = replace(wiring, hooks=tuple(hooks), gate_logits=self.gate_logits)
            forward = next(runner.passes(wiring, probe, follow=True))
            gates = checks.gate_sites(forward, names, self.heads, self.gate_fields)
        except InputError as error:
            offer = f" Likely: {', '.join(filter(None, likely))}." if any(likely) else ""
            raise InputError(f"{error}{offer}") from error
        capabilities = Capabilities(
            kind="adapted",
            description=self.description or type(self.model).__name__,
            sites=(*checks.attention_sites(forward, names, self.attention_names), *gates),
            likely_gates=likely[0],
            likely_attention=likely[1],
        )
        return AdaptedModule(
            runner, replace(wiring, gate_starts=checks.gate_starts(forward)), feeder, capabilities
        )

    def _training_table(self, capabilities: Capabilities) -> pd.DataFrame:
        table = pd.DataFrame(self._records)
        if self.training is not None:
            table = read_table(self.training).rows.to_pandas()
            require_column(dict(table), "step", "training=")
        if "gate_shut" in table and capabilities.has_gates:
            recorded, present = len(table["gate_shut"].iloc[0]), capabilities.head_gates.size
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


def _group(name: str, module: nn.Module, wiring: Wiring) -> str:
    for hook in wiring.hooks:
        if name.startswith(f"{hook.module}."):
            return "gates" if hook.is_gate else "attention"
    holder = module.get_submodule(name.rpartition(".")[0])
    return "embeddings" if isinstance(holder, nn.Embedding | nn.EmbeddingBag) else "tower"
