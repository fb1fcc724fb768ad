"""The models, a file each. A file is imported only when needed, since it imports torch."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from canviz.nn.options import ModelOptions

KINDS = (
    "can",
    "din",
    "pool",
    "can-fields",
    "can-micro",
    "dien",
    "dsin",
    "deepfm",
    "xdeepfm",
    "bst",
)


def require_kind(kind: object) -> str:
    """The `kind`, if it is one of KINDS. Raises ValueError if not."""
    if kind not in KINDS:
        raise ValueError(f"there is no kind of model {kind!r}. Choose from: {', '.join(KINDS)}")
    return str(kind)


def belongs_elsewhere(option: str, kind: str) -> bool:
    """Whether `option` is one that other models have, and `kind` has not."""
    having = (other for other in KINDS if option in _options_of(other).model_fields)
    return option not in _options_of(kind).model_fields and any(having)


def model_options(given: Mapping[str, Any] | ModelOptions) -> ModelOptions:
    """The options `given`, checked as those of their `kind`. Other models' are set aside."""
    if isinstance(given, ModelOptions):
        return given
    kind = require_kind(given.get("kind"))
    kept = {key: value for key, value in given.items() if not belongs_elsewhere(key, kind)}
    return _options_of(kind).model_validate(kept)


def _options_of(kind: str) -> type[ModelOptions]:
    module = import_module(f"{__name__}.{require_kind(kind).replace('-', '_')}")
    options: type[ModelOptions] = module.Options
    return options
