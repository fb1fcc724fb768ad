"""From files and a recipe to a run folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import safetensors.numpy

from canviz.analysis.overall import Coverage, PairGap, SliceGaps
from canviz.analysis.rules import rule_results
from canviz.analysis.selection import default_pair
from canviz.analysis.slices import Slices, slice_table
from canviz.capabilities import Capabilities
from canviz.data.batch import Dataset
from canviz.data.schema import UNKNOWN
from canviz.errors import InputError, WriteError
from canviz.ingest.load import Loaded, load
from canviz.ingest.options import Inputs
from canviz.interrupts import postponed
from canviz.runs.destination import manifest_in, work_folder
from canviz.runs.layout import summary_file, to_tables, weights_file
from canviz.runs.manifest import Manifest, Provenance
from canviz.runs.saved_work import SavedWork
from canviz.runs.writer import check_destination, parquet_bytes, write_run
from canviz.training.checkpoints import input_digests, work_key
from canviz.training.checks import (
    NOT_THE_MODELS_FAULT,
    choose_device,
    require_trainable,
    why_it_failed,
)
from canviz.training.recipe import Recipe
from canviz.training.trainer import Trained, Trainer
from canviz.training.watcher import Watcher


@dataclass(frozen=True)
class Written:
    """How a training ended."""

    folder: Path  # where the run is, which is not `out` if that name was taken meanwhile
    failed: dict[str, str]  # the models that it lacks, and why
    shortfalls: list[str]  # how it differs from what was asked for, in sentences


def train_run(
    inputs: Inputs,
    recipe: Recipe,
    out: Path,
    overwrite: bool = False,
    watcher: Watcher | None = None,
) -> Written:
    """Train the `recipe`'s models on the files `inputs`, and write the run to the folder `out`.

    `overwrite` allows a run there to be replaced. Work is saved as it goes, and the same call
    resumes it. A model that fails is left out; if all do, InputError is raised.
    """
    watcher = watcher or Watcher()
    check_destination(out, overwrite)
    earlier, device = manifest_in(out), choose_device(recipe.device)
    for warning in recipe.warnings:
        watcher.note(warning)
    digests = input_digests(inputs, out)
    loaded = load(inputs, recipe.read, recipe.data, recipe.seed, watcher.progress)
    splits, source = loaded.splits, _source(loaded, recipe)
    watcher.loaded(source, len(splits.test.cases.measured))
    keys = {}
    for name, options in recipe.models.items():
        require_trainable(name, splits.train, options, device)
        keys[name] = work_key(digests, recipe, recipe.data, options, name, device.type)

    with SavedWork(work_folder(out)) as work:
        if (saved := work.saved_keys()) and saved.isdisjoint(keys.values()):
            watcher.note(
                f"Starting afresh: the work in {work.folder} is for other files or options, or "
                "from another version of canviz."
            )
        try:
            trained, failed = _train_each(
                Trainer(splits, recipe.seed, device, work, watcher), recipe, keys
            )
            manifest = _manifest(inputs, recipe, source, splits.test, trained, failed)
            files = list(_files(splits.test, splits.users, trained))
            with postponed():
                folder = write_run(out, manifest, files, overwrite, earlier)
                if not failed:
                    work.clear(keys.values())
        except WriteError as error:
            raise WriteError(f"{error} {_how_to_resume(work, keys)}".rstrip()) from error
        except KeyboardInterrupt, SystemExit:
            if advice := _how_to_resume(work, keys):
                watcher.note(f"Stopped. {advice}")
            raise
    return Written(folder, failed, _shortfalls(out, folder, failed, work))


def _train_each(
    trainer: Trainer, recipe: Recipe, keys: dict[str, str]
) -> tuple[dict[str, Trained], dict[str, str]]:
    """The models that finished, and why each other one did not."""
    trained, failed = {}, {}
    for name, options in recipe.models.items():
        try:
            trained[name] = trainer.train(name, options, keys[name])
        except NOT_THE_MODELS_FAULT:
            raise
        except Exception as error:
            failed[name] = why_it_failed(error)
            trainer.watcher.note(_failure(name, failed[name]))
    if not trained:
        reasons = " ".join(_failure(name, why) for name, why in failed.items())
        raise InputError(f"{reasons} No run was written.")
    return trained, failed


def _failure(name: str, why: str) -> str:
    return f"The model {name} failed. {why}"


def _how_to_resume(work: SavedWork, keys: dict[str, str]) -> str:
    if work.saved_keys().isdisjoint(keys.values()):
        return ""
    return f"The work so far is saved in {work.folder}. Train again in the same way to resume."


def _shortfalls(out: Path, folder: Path, failed: dict[str, str], work: SavedWork) -> list[str]:
    sentences = [_failure(name, why) for name, why in failed.items()]
    if failed:
        sentences.append(
            f"The run holds the other models. Their work is also kept in {work.folder}, so "
            "training again with --overwrite trains only what failed or changed. Delete that "
            "folder if you will not."
        )
    if folder != out:
        sentences.append(
            f"Something else was put at {out} during training, and is left as it is. "
            f"The new run is in {folder}."
        )
    return sentences


def _manifest(
    inputs: Inputs,
    recipe: Recipe,
    source: Provenance,
    test: Dataset,
    trained: dict[str, Trained],
    failed: dict[str, str],
) -> Manifest:
    missing = [
        f"The model {name} failed, and is not in this run. {why}" for name, why in failed.items()
    ]
    return Manifest(
        title=recipe.title or inputs.data.name,
        credit=recipe.credit,
        user_word=recipe.user_word,
        action_word=recipe.action_word
        or ("chosen" if source.negatives == "invented" else "clicked"),
        seed=recipe.seed,
        features=test.schema,
        source=source.model_copy(update={"warnings": [*source.warnings, *missing]}),
        models={name: result.entry for name, result in trained.items()},
        failed=failed,
    )


def _source(loaded: Loaded, recipe: Recipe) -> Provenance:
    splits = loaded.splits
    test = splits.test.cases.take(splits.test.cases.measured)
    new_users = ~test.table["user"].isin(splits.train.cases.table["user"].unique())
    return Provenance(
        negatives=splits.negatives,
        negatives_kept=recipe.data.negatives_kept,
        clock=splits.clock,
        users_repeat=splits.users_repeat,
        training_cases=len(splits.train.cases),
        validation_cases=len(splits.validation.cases),
        unknown_users=new_users.mean() if loaded.has_users else None,
        unknown_items=(splits.test.encoded_items["item"][test.item] == UNKNOWN).mean(),
        accounts=loaded.accounts,
        read=loaded.read,
        field_columns=loaded.field_columns,
        data_options=recipe.data.model_dump(mode="json"),
        notes=list(splits.notes),
        warnings=list(splits.warnings),
        example=loaded.example,
    )


def _files(
    test: Dataset, users: pd.DataFrame, trained: dict[str, Trained]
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
    capabilities = {name: result.entry.capabilities for name, result in trained.items()}
    yield from _overall_files(test, capabilities, tables["scores"])
    for name, result in trained.items():
        yield weights_file(name), safetensors.numpy.save(result.weights)
        for key, arrays in result.summaries.items():
            yield summary_file(key, name), safetensors.numpy.save(arrays)


def _overall_files(
    test: Dataset, models: dict[str, Capabilities], scores: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    slices, pair = slice_table(test), default_pair(models)
    yield "slices.parquet", parquet_bytes(slices)
    yield (
        summary_file(Coverage.key()),
        safetensors.numpy.save(Coverage.measure(test.cases).arrays()),
    )
    for result, of in rule_results(test, {name: scores[name].to_numpy() for name in models}):
        yield summary_file(result.key(), *of), safetensors.numpy.save(result.arrays())
    if len(pair) > 1:
        first, second = (scores[name].to_numpy() for name in pair)
        for gaps in (
            PairGap.measure(test.cases, first, second),
            SliceGaps.measure(test.cases, first, second, Slices(slices)),
        ):
            yield summary_file(gaps.key(), *pair), safetensors.numpy.save(gaps.arrays())
