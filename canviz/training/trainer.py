"""One model of a run: trained, scored and studied, with each stage saved as it finishes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from canviz.analysis.stored import STORED
from canviz.arrays import Array
from canviz.data.splits import Splits
from canviz.errors import InputError
from canviz.interrupts import postponed
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.options import ModelOptions
from canviz.runs.manifest import Metrics, ModelEntry
from canviz.runs.saved_work import SavedWork, State
from canviz.training.checkpoints import Checkpoints
from canviz.training.checks import DIVERGED, NOT_THE_MODELS_FAULT, why_it_failed
from canviz.training.loop import fit
from canviz.training.watcher import Record, Watcher


@dataclass(frozen=True)
class Trained:
    """All that a run holds of one model."""

    entry: ModelEntry
    weights: dict[str, Array]
    records: list[Record]
    logits: Array  # [test cases]
    summaries: dict[str, dict[str, Array]]  # by key


@dataclass(frozen=True)
class Trainer:
    """What the models of one run share."""

    splits: Splits
    seed: int
    device: torch.device
    work: SavedWork
    watcher: Watcher

    def train(self, name: str, options: ModelOptions, key: str) -> Trained:
        """The model `name`, finished. What is saved under `key` is not done again."""
        fitted = self.work.load(key, "fitted")
        if fitted:
            self.watcher.note(f"Resuming: {name} is already trained.")
            for record in fitted["records"]:
                self.watcher.step(name, 1.0, record)
        else:
            fitted = self._fit(name, options, key)
        test = self.splits.test
        model = LoadedRanker.from_weights(test.schema, options, fitted["weights"])
        studied = self.work.load(key, "studied") or self._study(name, model, key)
        entry = ModelEntry(
            capabilities=model.capabilities,
            recipe=options.in_use(),
            parameters=sum(weight.numel() for weight in model.ranker.parameters()),
            training_seconds=round(fitted["seconds"], 3),
            best_step=fitted["best_step"],
            validation_auc=None if np.isnan(fitted["validation_auc"]) else fitted["validation_auc"],
            metrics=Metrics.of(test.cases, studied["logits"]),
        )
        return Trained(entry, fitted["weights"], fitted["records"], **studied)

    def _fit(self, name: str, options: ModelOptions, key: str) -> State:
        splits, observe = self.splits, partial(self.watcher.step, name)
        checkpoints = Checkpoints(self.work, key, name, self.watcher.note)
        fitted = fit(
            splits.train, splits.validation, options, self.seed, self.device, observe, checkpoints
        )
        state = {
            "weights": LoadedRanker(fitted.ranker).weights,
            "records": fitted.records,
            "best_step": fitted.best_step,
            "validation_auc": fitted.validation_auc,
            "seconds": fitted.seconds,
        }
        with postponed():
            self.work.save(key, "fitted", state)
            checkpoints.discard()
        self.watcher.step(name, 1.0, None)
        return state

    def _study(self, name: str, model: LoadedRanker, key: str) -> State:
        test, summaries = self.splits.test, {}
        logits = score_cases(model, test)
        if not np.isfinite(logits).all():
            raise InputError(DIVERGED)
        kinds = [kind for kind in STORED if kind.applies(model.capabilities)]
        for done, kind in enumerate(kinds, 1):
            try:
                summaries[kind.key()] = kind.measure(model, test, test.cases.measured).arrays()
            except NOT_THE_MODELS_FAULT:
                raise
            except Exception as error:  # a run opens without a summary, so keep the model
                self.watcher.note(
                    f"Warning: the {kind.key()} summary of {name} is left to be measured when a "
                    f"page needs it. {why_it_failed(error)}"
                )
            self.watcher.progress(f"Studying {name}", done / len(kinds))
        state = {"logits": logits, "summaries": summaries}
        self.work.save(key, "studied", state)
        return state
