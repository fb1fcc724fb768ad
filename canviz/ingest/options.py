"""The files to train on, and the `[read]` table of a recipe: how to read them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from canviz.data.schema import Frozen
from canviz.errors import InputError

MAIN_ROLES = ("user", "item", "time", "behaviour", "label", "history", "name", "category")
SLATE_ROLES = ("shown", "clicked")
FIELD_ROLES = ("field", "number", "categorical", "tags", "ignore")
ROLES = {
    "columns": (
        *MAIN_ROLES,
        *SLATE_ROLES,
        *FIELD_ROLES,
        "second_label",
        "quantity",
        "item_key",
        "user_key",
    ),
    "item_columns": ("item", "name", "category", *FIELD_ROLES),
    "user_columns": ("user", "history", *FIELD_ROLES),
}
SWITCHED_OFF = "none"

Columns = dict[str, list[str]]
"""Column names, or positions counted from 1, by role. An empty list says that there is none."""


class Inputs(Frozen):
    data: Path
    items: Path | None = None
    users: Path | None = None
    test: Path | None = None


class ReadOptions(Frozen):
    columns: Columns = Field(default_factory=dict)
    item_columns: Columns = Field(default_factory=dict)
    user_columns: Columns = Field(default_factory=dict)
    encoding: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    history_order: Literal["oldest-first", "newest-first"] = "oldest-first"
    sample_users: float = Field(default=1.0, gt=0, le=1)

    @field_validator(*ROLES, mode="before")
    @classmethod
    def _as_lists(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, dict):
            return given
        roles = ROLES[str(info.field_name)]
        for role in given:
            if role not in roles:
                raise ValueError(f"{role!r} is not a role; the roles are {', '.join(roles)}")
        return {
            role: [str(name) for name in (names if isinstance(names, list) else [names])]
            for role, names in given.items()
        }


def parse_column_flags(flags: Iterable[str]) -> Columns:
    """From `ROLE=NAME` flags. The name `none` switches a role off."""
    columns: Columns = {}
    for flag in flags:
        role, _, name = flag.partition("=")
        if not name:
            raise InputError(f"--column takes ROLE=NAME, such as user=customer_id; got {flag!r}.")
        names = columns.setdefault(role.strip().lower().replace("behavior", "behaviour"), [])
        if name != SWITCHED_OFF:
            names.append(name)
    return columns
