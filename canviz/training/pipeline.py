"""From files and a recipe to a run folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from canviz.analysis.overall import Coverage, PairGap, SliceGaps
from canviz.analysis.selection import default_pair
from canviz.analysis.slices import Slices, slice_table
from canviz.analysis.stored import STORED
from canviz.anatomy import Anatomy
from canviz.architecture import option_applies
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.schema import UNKNOWN
from canviz.ingest.load import Loaded, load
from canviz.ingest.options import Inputs
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.runs.layout import summary_file, to_tables, weights_file
from canviz.runs.manifest import Manifest, Metrics, ModelEntry, Source
from canviz.runs.writer import check_destination, parquet_bytes, write_run
from canviz.training.loop import Fitted, choose_device, fit, require_fit
from canviz.training.recipe import ModelRecipe, Recipe
from canviz.training.watcher import Record, Watcher


@dataclass(frozen=True)
class _Trained:
    model: LoadedRanker
    entry: ModelEntry
    logits: Array
    records: list[Record]


def train_run(
    inputs: Inputs,
    recipe: Recipe,
    out: Path,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> None:
    watcher = watcher or Watcher()
    check_destination(out, overwrite)
    device = choose_device(recipe.device)
    loaded = load(inputs, recipe.read, recipe.data, recipe.seed, watcher.progress)
    splits, source = loaded.splits, _source(loaded, recipe)
    watcher.loaded(source, len(splits.test.cases.measured))

    for options in recipe.models.values():
        require_fit(splits.train, options)
    trained = {}
    for name, options in recipe.models.items():
        observe = partial(watcher.step, name)
        fitted = fit(splits.train, splits.validation, options, recipe.seed, device, observe)
        watcher.step(name, 1.0, None)
        trained[name] = _evaluate(fitted, options, splits.test)

    manifest = Manifest(
        title=recipe.title or inputs.data.name,
        credit=recipe.credit,
        user_word=recipe.user_word,
        action_word=recipe.action_word
        or ("chosen" if splits.negatives == "invented" else "clicked"),
        seed=recipe.seed,
        features=splits.test.schema,
        source=source,
        models={name: result.entry for name, result in trained.items()},
    )
    write_run(out, manifest, list(_files(splits.test, splits.users, trained, watcher)), overwrite)


def _source(loaded: Loaded, recipe: Recipe) -> Source:
    splits = loaded.splits
    test = splits.test.cases.take(splits.test.cases.measured)
    known_users = splits.train.cases.table["user"].unique()
    return Source(
        negatives=splits.negatives,
        negatives_kept=recipe.data.negatives_kept,
        clock=splits.clock,
        users_repeat=splits.users_repeat,
        training_cases=len(splits.train.cases),
        validation_cases=len(splits.validation.cases),
        unknown_users=1 - test.table["user"].isin(known_users).mean(),
        unknown_items=(splits.test.encoded_items["item"][test.item] == UNKNOWN).mean(),
        accounts=loaded.accounts,
        read=recipe.read.model_copy(update={"columns": loaded.roles}),
        field_columns=loaded.field_columns,
        data_options=recipe.data.model_dump(mode="json"),
        notes=list(splits.notes),
        warnings=list(splits.warnings),
    )


def _evaluate(fitted: Fitted, options: ModelRecipe, test: Dataset) -> _Trained:
    model = LoadedRanker(fitted.ranker)
    logits, recipe = score_cases(model, test), options.model_dump(mode="json")
    entry = ModelEntry(
        architecture=options.architecture,
        recipe={key: value for key, value in recipe.items() if option_applies(key, options.kind)},
        parameters=sum(weight.numel() for weight in fitted.ranker.parameters()),
        training_seconds=round(fitted.seconds, 1),
        best_step=fitted.best_step,
        validation_auc=None if np.isnan(fitted.validation_auc) else fitted.validation_auc,
        metrics=Metrics.of(test.cases, logits),
    )
    return _Trained(model, entry, logits, fitted.records)


def _files(
    test: Dataset, users: pd.DataFrame, trained: dict[str, _Trained], watcher: Watcher
) -> Iterator[tuple[str, bytes]]:
    tables = to_tables(test) | {
        "users": users,
        "scores": pd.DataFrame({name: result.logits for name, result in trained.items()}),
        "training": pd.DataFrame(
            {"model": name} | record
            for name, result in trained.items()
            for record in result.records
        ),
    }
    for name, table in tables.items():
        yield f"{name}.parquet", parquet_bytes(table)
    yield from _overall_files(
        test, {n: r.model.anatomy for n, r in trained.items()}, tables["scores"]
    )
    for name, result in trained.items():
        yield weights_file(name), safetensors.numpy.save(result.model.weights)
        kinds = [kind for kind in STORED if kind.applies(result.model.anatomy)]
        for done, kind in enumerate(kinds, 1):
            summary = kind.measure(result.model, test, test.cases.measured)
            yield summary_file(kind.key(), name), safetensors.numpy.save(summary.arrays())
            watcher.progress(f"Studying {name}", done / len(kinds))


def _overall_files(
    test: Dataset, models: dict[str, Anatomy], scores: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    slices, pair = slice_table(test), default_pair(models)
    yield "slices.parquet", parquet_bytes(slices)
    yield (
        summary_file(Coverage.key()),
        safetensors.numpy.save(Coverage.measure(test.cases).arrays()),
    )
    if len(pair) > 1:
        first, second = (scores[name].to_numpy() for name in pair)
        for gaps in (
            PairGap.measure(test.cases, first, second),
            SliceGaps.measure(test.cases, first, second, Slices(slices)),
        ):
            yield summary_file(gaps.key(), *pair), safetensors.numpy.save(gaps.arrays())
