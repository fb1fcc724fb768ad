"""Each file's columns and their roles, which a person can correct before training."""

from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from canviz.data.options import DataOptions
from canviz.errors import InputError
from canviz.ingest.load import load
from canviz.ingest.options import Columns, Inputs, ReadOptions
from canviz.ingest.roles.files import FileRoles, guess_file_roles
from canviz.ingest.roles.guess import SEVERAL
from canviz.report.wording import quoted
from canviz.tables.column import LIST_SEPARATOR
from canviz.tables.reader import preview_table
from canviz.tables.table import Table
from canviz.ui import widgets
from canviz.ui.flags import as_controls, role_label

SHOWN_ROWS = 5
SHOWN_CHARACTERS = 120
_BOXES = {
    "columns": (
        *("user", "item", "time", "behaviour", "label", "history", "shown", "clicked"),
        *("name", "category", "quantity", "ignore"),
    ),
    "item_columns": ("item", "name", "category", "ignore"),
    "user_columns": ("user", "history", "ignore"),
}
_FILES = dict(zip(("data", "items", "users"), _BOXES, strict=True))


def role_keys(file: str) -> list[str]:
    """The keys of the address that give roles to columns of the `file` "data", "items" or so."""
    return [key for key in st.query_params if key.partition(".")[0] == _FILES.get(file)]


def confirm_roles(inputs: Inputs, options: dict[str, Any]) -> ReadOptions:
    """Show each file with a box for each role, and return `options` with the person's changes.

    A box that was never touched follows the guess, which is made again after every change.
    """
    paths = dict(zip(_BOXES, (inputs.data, inputs.items, inputs.users), strict=True))
    told: dict[str, Any] = {file: _told(file) for file, path in paths.items() if path}
    read = ReadOptions(**options, **told)
    tables = {file: _preview(path, read.encoding) for file, path in paths.items() if path}
    try:
        found = _guess(tables, read.model_dump_json(), _versions(inputs))
    except InputError:  # the example names the cause, and the boxes stay to mend it
        found = FileRoles(read.columns, read.item_columns, read.user_columns)
    for file, roles in zip(_BOXES, (found.main, found.items, found.users), strict=True):
        if file in tables:
            _show_rows(tables[file])
            with st.container(horizontal=True):
                for role in _BOXES[file]:
                    _role_box(role, tables[file].names, roles, file)
    return read


def show_example(inputs: Inputs, read: ReadOptions) -> bool:
    """Show one case as these roles would make it, or why they make none.

    Returns:
        Whether training is worth trying. The first rows of a long file may fail where all do not.
    """
    whole = _preview(inputs.data, read.encoding).whole
    widgets.section("One case, as the files are read", "If it looks wrong, change a role above.")
    try:
        example, details = _example(
            inputs.model_dump_json(), read.model_dump_json(), _versions(inputs)
        )
    except InputError as error:
        widgets.error(as_controls(str(error) if whole else f"From the first rows alone: {error}"))
        return not whole
    widgets.table([], [line.split(": ", 1) for line in example.splitlines()], left=2)
    with st.expander("How each column is used" if whole else "How the first rows are used"):
        st.text(as_controls(details))
    return True


def _told(file: str) -> Columns:
    """The roles that the address gives. It lists them in the order in which they were chosen."""
    # With a role of its own, even an empty one, a table takes none from the main file.
    told: Columns = {"ignore": []}
    for key in st.query_params:
        its_file, _, role = key.partition(".")
        if its_file != file or role not in _BOXES[file]:
            continue
        chosen = widgets.listed(key) or []
        for other, columns in list(told.items()):  # a column has one role, but an id may be a name
            if {role, other} != {"item", "name"}:
                told[other] = [name for name in columns if name not in chosen]
                if columns and not told[other] and other != "ignore":
                    del told[other]
        told[role] = chosen
    return told


def _role_box(role: str, names: list[str], roles: Columns, file: str) -> None:
    key, current = f"{file}.{role}", [name for name in roles.get(role, []) if name in names]
    if role in SEVERAL:
        widgets.several(role_label(role), key, names, current, 180)
    else:
        options = {name: name for name in (widgets.NOTHING, *names)}
        widgets.drop_down(role_label(role), key, options, [*current, widgets.NOTHING][0], 180)


def _show_rows(table: Table) -> None:
    widgets.text(quoted(table.file))
    first = table.take(np.arange(len(table))[:SHOWN_ROWS]).as_text().to_pandas()
    first = first.apply(lambda c: c.str.replace(LIST_SEPARATOR, ", ").str[:SHOWN_CHARACTERS])
    st.dataframe(first, hide_index=True, row_height=28, placeholder="")


def _versions(inputs: Inputs) -> list[tuple[str, int]]:
    return [_version(path) for path in inputs.model_dump().values() if path]


def _version(path: Path) -> tuple[str, int]:
    """Changes when the file does, or any file in the folder."""
    files = [path, *path.rglob("*")] if path.exists() else []
    return str(path), max((file.stat().st_mtime_ns for file in files), default=0)


def _preview(path: Path, encoding: str | None) -> Table:
    return _read_preview(path, encoding, _version(path))


@st.cache_resource(max_entries=6, ttl=600, show_spinner="Reading")
def _read_preview(path: Path, encoding: str | None, version: tuple[str, int]) -> Table:
    return preview_table(path, encoding)


@st.cache_resource(max_entries=8, ttl=600, show_spinner="Looking at the columns")
def _guess(_tables: dict[str, Table], read: str, versions: list[tuple[str, int]]) -> FileRoles:
    main, items, users = (_tables.get(file) for file in _BOXES)
    assert main is not None
    return guess_file_roles(main, items, users, ReadOptions.model_validate_json(read), strict=False)


@st.cache_resource(max_entries=8, ttl=600, show_spinner="Making a case")
def _example(inputs: str, read: str, versions: list[tuple[str, int]]) -> tuple[str, str]:
    files, options = Inputs.model_validate_json(inputs), ReadOptions.model_validate_json(read)
    loaded = load(files, options, DataOptions(), seed=0, preview=True)
    lines = [line for account in loaded.accounts for line in account.describe()]
    return loaded.example, "\n".join([*lines, *loaded.splits.notes, *loaded.splits.warnings])
