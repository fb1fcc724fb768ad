"""Recipes: every option of a training run, read from TOML."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import Field, ValidationError

from canviz.architecture import Architecture, ModelKind
from canviz.data.options import DataOptions
from canviz.data.schema import Frozen
from canviz.errors import InputError, first_problem
from canviz.ingest.options import ReadOptions
from canviz.runs.manifest import MODEL_NAME

KINDS: tuple[str, ...] = get_args(ModelKind)
DEFAULT_MODELS = ("can", "din", "pool")


class ModelRecipe(Architecture):
    epochs: int | None = Field(default=None, ge=1, le=10_000)  # unset: by the size of the data
    batch_size: int = Field(default=512, ge=2, le=10**9)
    accumulation: int = Field(default=1, ge=1, le=10**6)
    learning_rate: float = Field(default=1e-2, gt=0)
    attention_rate: float = Field(default=0.1, ge=0)
    gate_rate: float = Field(default=0.3, ge=0)
    weight_decay: float = Field(default=0.0, ge=0)
    cosine_decay: bool = True
    patience: int = Field(default=4, ge=0)
    history_dropout: float = Field(default=0.02, ge=0, lt=1)
    gate_penalty: float = Field(default=0.0, ge=0)
    gate_rescue: bool = False
    checks: int = Field(default=16, ge=1, le=48)
    auxiliary_weight: float = Field(default=0.1, ge=0)
    second_weight: float = Field(default=0.5, gt=0)
    random_delay: float = Field(default=0.0, ge=0)
    seed: int | None = Field(default=None, ge=0, lt=2**32)  # unset: the recipe's

    @property
    def architecture(self) -> Architecture:
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))


class Recipe(Frozen):
    title: str = ""
    credit: str = ""
    user_word: str = "user"
    action_word: str | None = None  # unset: "clicked" with labels, else "chosen"
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = "auto"
    read: ReadOptions = ReadOptions()
    data: DataOptions = DataOptions()
    models: dict[str, ModelRecipe]
    sweep: dict[str, Any] = Field(default_factory=dict)


def load_recipe(
    path: Path | None = None,
    models: Sequence[str] = (),
    epochs: int | None = None,
    **overrides: Any,
) -> Recipe:
    """The recipe in a file, or the default one. Arguments that are not None win over the file."""
    try:
        raw = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        return Recipe.model_validate(_overlay(_spell_out_models(raw, models, epochs), overrides))
    except ValidationError as error:
        raise InputError(f"{path or 'Options'}: {first_problem(error)}") from error
    except RecursionError as error:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error


def _overlay(base: Any, top: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(top, dict):
        return top
    given = {key: value for key, value in top.items() if value is not None}
    return base | {key: _overlay(base.get(key, {}), value) for key, value in given.items()}


def _spell_out_models(
    raw: dict[str, Any], wanted: Sequence[str], epochs: int | None
) -> dict[str, Any]:
    """Merge `[model]`, which holds for all, into each `[models.NAME]`."""
    shared, listed = raw.pop("model", {}), raw.pop("models", {})
    tables = [shared, listed, *(listed.values() if isinstance(listed, dict) else ())]
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError("model options go under [model] or [models.NAME]")
    models = {}
    for name in wanted or listed or DEFAULT_MODELS:
        if name not in listed and name not in KINDS:
            choices = ", ".join(dict.fromkeys([*KINDS, *listed]))
            raise InputError(f"There is no model called {name!r}. Choose from: {choices}.")
        if not re.fullmatch(MODEL_NAME, name):
            raise ValueError(f"the model name {name!r} may hold only a to z, digits and hyphens")
        kinds = [kind for kind in KINDS if f"{name}-".startswith(f"{kind}-")]
        models[name] = {"kind": max(kinds, key=len, default=name)} | shared | listed.get(name, {})
        if epochs is not None:
            models[name]["epochs"] = epochs
    return raw | {"models": models}
