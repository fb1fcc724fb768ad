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
from canviz.adapters.adapter_rows import AdapterRows
from canviz.adapters.discovery.wishes import Wishes
from canviz.adapters.feeder import (
    Encoder,
    Feeder,
    Vocabularies,
    run_feeder,
    untouched_column,
)
from canviz.adapters.labels import Outputs, find_outputs
from canviz.adapters.module import AdaptedModule
from canviz.adapters.runner import Feed, Runner, Wiring
from canviz.adapters.sample import Layout, Sample, require_column
from canviz.adapters.submodules import Names, chosen_submodules, private_copy, unwrapped
from canviz.adapters.wiring import at_output, explainable, wired, with_masked_columns
from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.batch import Dataset
from canviz.errors import InputError
from canviz.model import score_cases
from canviz.runs.manifest import Metrics
from canviz.runs.run import ModelInfo, Run
from canviz.runs.writer import parquet_bytes, write_whole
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
        self._opened = WeakKeyDictionary[object, tuple[AdaptedModule, Sample | None]]()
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
        names = list(self._outputs.names.values()) if self._rows else []
        return names if len(names) > 1 else []

    def run_of_rows(self, output: str = "") -> Run | None:
        if self._rows is None:
            return None
        return self._rows.run_with(self._outputs.label_of(output), self._outputs.labels.values())

    def models(self, run: Run) -> dict[str, ModelInfo]:
        sample = self._rows.labelled(self._outputs.label_of(run.output)) if self._rows else None
        model, sample = self._with_sites(run, sample)
        model = at_output(model, run.output, self.output)
        logits = score_cases(model, run.data)
        checks.require_steady(model, logits)
        if sample:
            untouched = partial(untouched_column, sample, model.feeder, self._encoder)
            checks.require_untouched(model, logits, untouched)
        if (predictions := self._predictions(model.wiring)) is not None:
            checks.require_predictions(model, logits, predictions)
        model = explainable(model, self.hiding, own_rows=sample is not None)
        info = ModelInfo(
            capabilities=model.capabilities,
            logits=logits,
            metrics=Metrics.of(run.data.cases, logits),
            load=lambda: model,
            parameters=sum(weight.numel() for weight in self.model.parameters()),
            records=self._training_table(model.capabilities).copy,
            known_items=model.feeder.known_items(),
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
        if self._rows is None:
            raise InputError(
                "record() reads gates and attention on the adapter's rows: pass rows=."
            )
        # A copy: a pass can change weights, as a lookup with max_norm does.
        runner = Runner(private_copy(self.model))
        if self._recording is None:
            self._recording = self._wired(runner, self._feeder(self._rows.run, self._rows.sample))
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
    def _rows(self) -> AdapterRows | None:
        if self.rows is None:
            return None
        told = {role: getattr(self, role) for role in ("user", "item", "time", "history")}
        labels = self.label.values() if isinstance(self.label, Mapping) else self.label
        told["label"] = labels if isinstance(labels, str | None) else list(labels)[:1]
        given = (
            self.predictions.values()
            if isinstance(self.predictions, Mapping)
            else [self.predictions]
        )
        skipped = [column for column in given if isinstance(column, str)]
        return AdapterRows(
            self.rows, told, self._layout, self._encoder, self.item_columns, self.items, skipped
        )

    @cached_property
    def _outputs(self) -> Outputs:
        """Found on a copy of its own, which is let go at once."""
        assert self._rows
        runner, sample = Runner(private_copy(self.model)), self._rows.sample
        feeder = self._feeder(self._rows.run, sample)
        outputs = find_outputs(runner, Wiring(self.feed), feeder, sample, self.label)
        if self._rows.doubt and len(outputs.labels) == 1 and not outputs.left_out:
            raise self._rows.doubt
        return outputs

    def _feeder(self, run: Run, sample: Sample | None) -> Feeder:
        if self._rows and sample:
            feeder = self._rows.feeder(sample, run.data)
        else:
            feeder = run_feeder(run, self._layout, self._encoder)
        for name in self._encoder.vocabularies:
            require_column(dict.fromkeys(feeder.names), name, "vocabulary=")
        return feeder

    def _with_sites(self, run: Run, sample: Sample | None) -> tuple[AdaptedModule, Sample | None]:
        """All the outputs of one opening are read from one copy, and share its sites."""
        if run.opening in self._opened:
            model, first = self._opened[run.opening]
            sample = replace(first, found=sample.found) if first and sample else None
            return replace(model, feeder=self._feeder(run, sample)), sample
        model = self._wired(Runner(private_copy(self.model)), self._feeder(run, sample))
        if sample and (measured := with_masked_columns(sample, model)) is not sample:
            sample, model = measured, self._wired(model.runner, self._feeder(run, measured))
        print("\n  ".join([f"canviz found in {self.name}:", *model.capabilities.found]))
        self._opened[run.opening] = model, sample
        return model, sample

    def _wired(self, runner: Runner, feeder: Feeder) -> AdaptedModule:
        if self._rows:
            histories = [history.column for history in self._rows.sample.histories]
            outputs = self._outputs
        else:
            histories = [sequence.name for sequence in feeder.data.schema.sequences]
            outputs = find_outputs(runner, Wiring(self.feed), feeder, None, self.label)
        wishes = Wishes(
            chosen_submodules(runner.module, self.gates, histories, "gates"),
            chosen_submodules(runner.module, self.attention, histories, "attention"),
            self.heads,
            self.gate_fields,
            self.gate_logits,
            self.attention_names,
        )
        description = self.description or type(self.model).__name__
        return wired(runner, self.feed, feeder, outputs, wishes, description)

    def _score_new(
        self,
        model: AdaptedModule,
        run: Run,
        sample: Sample | None,
        rows: Rows,
        as_cases: Callable[[], Dataset],
    ) -> Array:
        if self._rows and sample:
            feeder = self._rows.feeder_of(rows, sample)
        else:
            feeder = self._feeder(replace(run, data=as_cases()), None)
        return score_cases(replace(model, feeder=feeder), feeder.data)

    def _predictions(self, wiring: Wiring) -> Array | None:
        """The user's own, for the output that is scored."""
        given, several = self.predictions, len(wiring.outputs) > 1
        if isinstance(given, Mapping):
            given = given.get(wiring.output, given.get(wiring.outputs[wiring.output]))
            several = False
        if isinstance(given, str):
            columns = self._rows.sample.columns if self._rows else {}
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

    def _training_table(self, capabilities: Capabilities) -> pd.DataFrame:
        table = pd.DataFrame(self._records)
        if self.training is not None:
            table = read_table(self.training).rows.to_pandas()
            require_column(dict(table), "step", "training=")
        if "gate_shut" in table and capabilities.has_gates:
            recorded, present = len(table["gate_shut"].iloc[0]), len(capabilities.gate_sites)
            if recorded != present and self.training is None:  # some were idle when it began
                return table.drop(columns=["gate_mean", "gate_shut", "gate_open"])
            if recorded != present:
                raise InputError(
                    f"training= has readings of {recorded} gates; the model has {present}."
                )
        return table


def _group(name: str, module: nn.Module) -> str:
    holder = module.get_submodule(name.rpartition(".")[0])
    return "embeddings" if isinstance(holder, nn.Embedding | nn.EmbeddingBag) else "tower"
