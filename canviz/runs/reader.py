"""Open a run folder, and check that it is whole."""

import hashlib
import io
import json
import zipfile
import zlib
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.errors import InputError, first_problem
from canviz.model import Model, score_cases
from canviz.nn.models import model_options
from canviz.runs.layout import TABLES, from_tables, summary_file, weights_file
from canviz.runs.manifest import FORMAT, MANIFEST, Manifest
from canviz.runs.migration import migrate_manifest, migrated_summary
from canviz.runs.run import ModelInfo, Run

REFERENCE_CASES = 16
REFERENCE_TOLERANCE = 1e-3

_NOT_A_FOLDER = (
    "it is a file. For a log, use `canviz train`. For your own checkpoint, load it in a Python "
    "file that calls canviz.adapt, and name that file with --adapter"
)


def read_run(path: Path) -> Run:
    """The run in the folder or zip file `path`. InputError names any file that is not as it was
    written."""
    folder = _Folder(path)
    try:
        data = from_tables(folder.manifest.features, {n: folder.table(n) for n in TABLES})
        scores = folder.table("scores")
        models = {
            n: _model_info(folder, n, data, scores[n].to_numpy()) for n in folder.manifest.models
        }
    except (KeyError, ValueError) as error:
        raise folder.error(MANIFEST, f"does not match the run's tables ({error})") from error
    return Run(
        folder.manifest,
        data,
        models,
        users=cache(partial(folder.table, "users")),
        zipped=folder.zipped,
        stored=folder.summary,
        slices=lambda: (
            folder.table("slices") if "slices.parquet" in folder.manifest.files else None
        ),
        name=folder.name,
    )


class _Folder:
    def __init__(self, path: Path) -> None:
        zipped = path.suffix.lower() == ".zip" and path.is_file()
        self.path, self.name = path, path.stem if zipped else path.resolve().name
        self._root = _run_in_zip(path) if zipped else _checked_folder(path)
        self._manifest_bytes = self._read(MANIFEST)
        self.manifest = _parsed_manifest(path / MANIFEST, self._manifest_bytes)
        needed = [f"{name}.parquet" for name in (*TABLES, "scores", "training", "users")]
        weights = [weights_file(name) for name in self.manifest.models]
        # Held in memory, so that a run keeps working if its folder is replaced while it is open.
        self._files = {
            name: self._read(name)
            for name in dict.fromkeys([*needed, *weights, *self.manifest.files])
        }
        for name, content in self._files.items():
            if hashlib.sha256(content).hexdigest() != self.manifest.files.get(name):
                raise self.error(name, "is truncated, changed, or from another run")

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self._files[f"{name}.parquet"]))

    def tensors(self, name: str) -> dict[str, Array]:
        try:
            return safetensors.numpy.load(self._files[name]) if name in self._files else {}
        except SafetensorError as error:
            raise self.error(name, "is truncated, or not a safetensors file") from error

    def summary(self, key: str, *models: str) -> dict[str, Array]:
        if self.manifest.format < FORMAT:
            return migrated_summary(key, lambda old: self.tensors(summary_file(old, *models)))
        return self.tensors(summary_file(key, *models))

    def nan_tensors(self, model: str) -> list[str]:
        weights = self.tensors(weights_file(model))
        return sorted(name for name, array in weights.items() if not np.isfinite(array).all())

    def records(self, model: str) -> pd.DataFrame:
        records = self.table("training")
        return records[records["model"] == model].drop(columns="model")

    def zipped(self) -> bytes:
        """The run's own files, whatever else lies in its folder."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(f"{self.name}/{MANIFEST}", self._manifest_bytes)
            for name, stored in self._files.items():
                archive.writestr(f"{self.name}/{name}", stored)
        return content.getvalue()

    def error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.path / name} {problem}.")

    def _read(self, name: str) -> bytes:
        try:
            return (self._root / name).read_bytes()
        except OSError as error:
            reason = error.strerror or "it is not in the zip file"
            raise self.error(name, f"cannot be read: {reason}") from error
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise self.error(name, "cannot be unpacked") from error


def _model_info(folder: _Folder, name: str, data: Dataset, logits: Array) -> ModelInfo:
    entry = folder.manifest.models[name]
    return ModelInfo(
        capabilities=entry.capabilities,
        logits=logits,
        metrics=entry.metrics,
        load=partial(_load_model, folder, name, data, logits),
        parameters=entry.parameters,
        recipe={"seed": folder.manifest.seed}
        | {k: v for k, v in entry.recipe.items() if k != "seed" or v is not None},
        training_seconds=entry.training_seconds,
        best_step=entry.best_step,
        validation_auc=entry.validation_auc,
        records=cache(partial(folder.records, name)),
        nan_tensors=cache(partial(folder.nan_tensors, name)),
    )


def _load_model(folder: _Folder, name: str, data: Dataset, logits: Array) -> Model:
    from canviz.nn.loaded import LoadedRanker

    file, entry = weights_file(name), folder.manifest.models[name]
    try:
        options = model_options(entry.recipe)
        model = LoadedRanker.from_weights(data.schema, options, folder.tensors(file))
    except ValidationError as error:
        raise folder.error(
            MANIFEST, f"gives {name} a bad option: {first_problem(error)}"
        ) from error
    except ValueError as error:
        raise folder.error(file, f"does not fit {MANIFEST}: {error}") from error
    rows = np.unique(np.linspace(0, len(data.cases) - 1, REFERENCE_CASES).astype(int))
    found = score_cases(model, data, rows)
    if not np.allclose(found, logits[rows], rtol=REFERENCE_TOLERANCE, atol=REFERENCE_TOLERANCE):
        raise folder.error(file, f"does not give the run's stored scores, as {MANIFEST} sets it up")
    if model.capabilities.sites != entry.capabilities.sites:
        raise folder.error(MANIFEST, f"lists other sites for {name} than its network has")
    return model


def _checked_folder(folder: Path) -> Path:
    if not folder.is_dir():
        reason = _NOT_A_FOLDER if folder.is_file() else "there is no such folder"
        raise InputError(f"{folder} is not a run: {reason}.")
    return folder


def _run_in_zip(path: Path) -> zipfile.Path:
    """The top of the zip file, or its one folder that holds a run. Nothing is unpacked to disk."""
    try:
        top = zipfile.Path(io.BytesIO(path.read_bytes()))
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a run: it cannot be read as a zip file.") from error
    found = [place for place in (top, *top.iterdir()) if (place / MANIFEST).exists()]
    if len(found) != 1:
        raise InputError(f"{path} is not a run: it should hold one {MANIFEST}.")
    return found[0]


def _parsed_manifest(path: Path, content: bytes) -> Manifest:
    try:
        raw = json.loads(content)
        version = raw.get("format") if isinstance(raw, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"{path} is in run format {version}, and this canviz reads up to format {FORMAT}. "
                "Upgrade canviz to open it."
            )
        if isinstance(version, int) and version < FORMAT:
            migrate_manifest(raw)
        return Manifest.model_validate(raw)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a valid manifest of its format: {error!r}.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a valid manifest: {first_problem(error)}.") from error
    except ValueError as error:
        raise InputError(f"{path} is truncated, or not JSON.") from error
