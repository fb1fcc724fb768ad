"""The files to train on, and the `[read]` table of a recipe: how to read them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from canviz.data.schema import Frozen
from canviz.errors import InputError

MAIN_ROLES = ("user", "item", "time", "behaviour", "label", "history", "name", "category")
FIELD_ROLES = ("field", "number", "categorical", "tags", "ignore")
ROLES = (*MAIN_ROLES, *FIELD_ROLES, "second_label", "quantity", "item_key", "user_key")

Columns = dict[str, list[str]]
"""Column names, or positions counted from 1, by role."""


class Inputs(Frozen):
    data: Path
    items: Path | None = None
    users: Path | None = None
    test: Path | None = None


class ReadOptions(Frozen):
    columns: Columns = Field(default_factory=dict)
    encoding: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    history_order: Literal["oldest-first", "newest-first"] = "oldest-first"
    sample_users: float = Field(default=1.0, gt=0, le=1)

    @field_validator("columns", mode="before")
    @classmethod
    def _as_lists(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        for role in given:
            if role not in ROLES:
                raise ValueError(f"{role!r} is not a role; the roles are {', '.join(ROLES)}")
        return {
            role: [str(name) for name in (names if isinstance(names, list) else [names])]
            for role, names in given.items()
        }


def parse_column_flags(flags: Iterable[str]) -> Columns:
    columns: Columns = {}
    for flag in flags:
        role, _, name = flag.partition("=")
        if not name:
            raise InputError(f"--column takes ROLE=NAME, such as user=customer_id; got {flag!r}.")
        columns.setdefault(role.strip().lower().replace("behavior", "behaviour"), []).append(name)
    return columns
