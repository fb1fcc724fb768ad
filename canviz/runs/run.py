"""An opened run. Nothing here imports torch until a model is asked for."""

import hashlib
import io
import json
import threading
import zipfile
from collections.abc import Collection
from functools import cached_property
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
from canviz.runs.layout import TABLES, from_tables, summary_file, weights_file
from canviz.runs.manifest import FORMAT, MANIFEST, Manifest

REFERENCE_CASES = 16
REFERENCE_TOLERANCE = 1e-3


class Run:
    def __init__(self, folder: Path, allow_nan_weights: bool = False) -> None:
        """`allow_nan_weights` opens a run whose weights have turned to NaN, to report on them."""
        self.folder = folder
        self.manifest = _read_manifest(folder)
        self._models: dict[str, Model] = {}
        self._loading = threading.Lock()
        needed = [f"{name}.parquet" for name in (*TABLES, "scores", "training", "users")]
        weights = {weights_file(name): name for name in self.manifest.models}
        # Held in memory, so that a run keeps working if its folder is replaced while it is open.
        self._files = {
            name: self._read(name)
            for name in dict.fromkeys([*needed, *weights, *self.manifest.files])
        }
        for name, content in self._files.items():
            if hashlib.sha256(content).hexdigest() != self.manifest.files.get(name) and not (
                allow_nan_weights and name in weights and self.nan_tensors(weights[name])
            ):
                raise self._error(name, "is truncated, changed, or from another run")
        try:
            tables = {name: self._table(name) for name in TABLES}
            self.data: Dataset = from_tables(self.manifest.features, tables)
            scores = self._table("scores")
            self.logits: dict[str, Array] = {n: scores[n].to_numpy() for n in self.manifest.models}
        except (KeyError, ValueError) as error:
            raise self._error(MANIFEST, f"does not match the run's tables ({error})") from error

    @cached_property
    def training(self) -> pd.DataFrame:
        return self._table("training")

    @cached_property
    def users(self) -> pd.DataFrame:
        return self._table("users")

    def model_name(self, name: str | None) -> str:
        """The given model, checked, or else the first."""
        if name is not None and name not in self.manifest.models:
            known = ", ".join(self.manifest.models)
            raise InputError(f"This run has no model called {name!r}. It has: {known}.")
        return name or next(iter(self.manifest.models))

    def model(self, name: str) -> Model:
        with self._loading:
            if name not in self._models:
                self._models[name] = self._load_model(self.model_name(name))
            return self._models[name]

    def has_loaded(self, models: Collection[str]) -> bool:
        return all(name in self._models for name in models)

    def nan_tensors(self, model: str) -> list[str]:
        weights = self._tensors(weights_file(model))
        return sorted(name for name, array in weights.items() if not np.isfinite(array).all())

    def summary(self, model: str, key: str, names: Collection[str]) -> dict[str, Array] | None:
        """A stored result with exactly these arrays. Any other is computed afresh by the caller."""
        name = summary_file(model, key)
        arrays = self._tensors(name) if name in self._files else {}
        return arrays if set(arrays) == set(names) else None

    def zipped(self) -> bytes:
        """The run's own files, whatever else lies in its folder."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(f"canviz-run/{MANIFEST}", self.manifest.model_dump_json(indent=1))
            for name, stored in self._files.items():
                archive.writestr(f"canviz-run/{name}", stored)
        return content.getvalue()

    def _load_model(self, name: str) -> Model:
        from canviz.nn.loaded import LoadedRanker

        file, architecture = weights_file(name), self.manifest.models[name].architecture
        try:
            model = LoadedRanker.from_weights(self.data.schema, architecture, self._tensors(file))
        except ValueError as error:
            raise self._error(file, f"does not fit {MANIFEST}: {error}") from error
        rows = np.unique(np.linspace(0, len(self.data.cases) - 1, REFERENCE_CASES).astype(int))
        found, stored = score_cases(model, self.data, rows), self.logits[name][rows]
        if not np.allclose(found, stored, rtol=REFERENCE_TOLERANCE, atol=REFERENCE_TOLERANCE):
            raise self._error(
                file, f"does not give the run's stored scores, as {MANIFEST} sets it up"
            )
        return model

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise self._error(name, f"cannot be read: {error.strerror}") from error

    def _table(self, name: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self._files[f"{name}.parquet"]))

    def _tensors(self, name: str) -> dict[str, Array]:
        try:
            return safetensors.numpy.load(self._files[name])
        except SafetensorError as error:
            raise self._error(name, "is truncated, or not a safetensors file") from error

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(f"{self.folder / name} {problem}.")


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not folder.is_dir():
        advice = " Unzip it first." if folder.suffix == ".zip" else ""
        raise InputError(f"{folder} is not a run: there is no such folder.{advice}")
    try:
        raw = json.loads(path.read_bytes())
        version = raw.get("format") if isinstance(raw, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"{path} is in run format {version}, and this canviz reads up to format {FORMAT}. "
                "Upgrade canviz to open it."
            )
        return Manifest.model_validate(raw)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a valid manifest: {first_problem(error)}.") from error
    except ValueError as error:
        raise InputError(f"{path} is truncated, or not JSON.") from error
