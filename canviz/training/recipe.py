"""Recipes: every option of a training run, read from TOML."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError

from canviz.data.options import DataOptions
from canviz.data.schema import Frozen
from canviz.errors import InputError, first_problem
from canviz.ingest.options import ReadOptions
from canviz.nn.models import KINDS, belongs_elsewhere, model_options
from canviz.nn.options import ModelOptions
from canviz.runs.manifest import MODEL_NAME

DEFAULT_MODELS = ("can", "din", "pool")


class Recipe(Frozen):
    """All that shapes a run, apart from its files."""

    title: str = ""
    credit: str = ""
    user_word: str = "user"
    action_word: str | None = None  # unset: "clicked" with labels, else "chosen"
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = "auto"
    read: ReadOptions = ReadOptions()
    data: DataOptions = DataOptions()
    models: dict[str, Annotated[SerializeAsAny[ModelOptions], BeforeValidator(model_options)]]
    sweep: dict[str, Any] = Field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # on options that were written for a model that lacks them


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


def idle_options(table: str, options: Iterable[str], kind: str) -> list[str]:
    """A warning on each of a `table`'s `options` that is another model's, and not `kind`'s."""
    return [
        f"Warning: {table}.{option} is ignored, because {kind} has no such option."
        for option in options
        if belongs_elsewhere(option, kind)
    ]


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
    models, warnings = {}, []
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
        if (kind := models[name]["kind"]) in KINDS:
            warnings += idle_options(f"models.{name}", listed.get(name, {}), kind)
    return raw | {"models": models, "warnings": warnings}
