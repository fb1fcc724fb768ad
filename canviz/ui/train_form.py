"""The Data page's way from files to a training job."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import streamlit as st

from canviz.errors import InputError
from canviz.ingest.options import MAIN_ROLES, Columns, Inputs
from canviz.ingest.roles import guess_main_roles, side_roles
from canviz.runs.writer import check_destination
from canviz.tables.reader import preview_table
from canviz.tables.table import LIST_SEPARATOR, Table
from canviz.training import job
from canviz.training.recipe import DEFAULT_MODELS, KINDS, load_recipe
from canviz.ui import url, widgets
from canviz.ui.uploads import saved

RUNS_FOLDER = Path("runs")
PREVIEW_ROWS = 6
_FILES = {
    "data": "Event log or prepared rows",
    "items": "Item table (optional)",
    "users": "User table (optional)",
    "test": "Test rows (optional)",
}
_SUFFIXES = ".csv .tsv .txt .dat .gz .zip .xlsx .jsonl .parquet .inter .item .user".split()  # noqa: SIM905
_SEVERAL = ("time", "history", "ignore")


def train_form() -> None:
    paths = _choose_files()
    if "data" not in paths:
        widgets.caption(
            "An event log needs a user, an item and a time. Prepared rows need a label, a user, an "
            "item and a history. CSV, TSV, gzip, zip, xlsx, JSON Lines and Parquet all work."
        )
        return
    with st.expander("How to read the files"):
        read = _reading_options()
    inputs = Inputs(**paths)
    table = _preview(inputs.data, read["encoding"])
    widgets.section(
        "Check the columns",
        "These roles are guesses. Other columns become fields where that is safe.",
    )
    _show(table)
    columns = _confirm_roles(table, str(inputs.data))
    for side, path in (("item", inputs.items), ("user", inputs.users)):
        if path and side in columns:
            columns |= _confirm_side_roles(
                _preview(path, read["encoding"]), side, columns[side][0], str(path)
            )
    widgets.section("Train")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        models = st.multiselect("Models", KINDS, DEFAULT_MODELS)
        epochs = st.number_input("Epochs", 1, 100, None, placeholder="By data size", width=170)
        name = st.text_input("Save in runs/ as", _free_name(inputs.data), width=220)
        start = st.button("Train", type="primary", disabled=not models)
    if start:
        if not re.fullmatch(r"\w[\w .-]{0,80}", name):
            raise InputError("A run's name may hold letters, digits, spaces, dots and hyphens.")
        if (RUNS_FOLDER / name).exists():
            raise InputError(f"{RUNS_FOLDER / name} already exists. Choose another name.")
        check_destination(RUNS_FOLDER / name, overwrite=False)
        recipe = load_recipe(None, models, epochs, read=read | {"columns": columns})
        url.update(job=job.start(job.Order(inputs=inputs, recipe=recipe, out=RUNS_FOLDER / name)))
        st.rerun()


def _choose_files() -> dict[str, Path]:
    ways = {"upload": "Upload", "disk": "Pick on this machine"}
    uploading = widgets.switch("Where the files are", "files", ways) == "upload"
    nearby = [] if uploading else _nearby_files()
    paths = {}
    for column, (role, label) in zip([*st.columns(2), *st.columns(2)], _FILES.items(), strict=True):
        if uploading and (upload := column.file_uploader(label, key=f"upload {role}")):
            paths[role] = saved(upload)
        elif not uploading:
            hint = "Choose, or type any path"
            if path := column.selectbox(
                label, nearby, None, placeholder=hint, accept_new_options=True
            ):
                paths[role] = Path(path).expanduser()
    return paths


def _nearby_files() -> list[str]:
    found = (path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in Path().glob(pattern))
    return sorted(str(path) for path in islice(found, 20_000) if path.suffix.lower() in _SUFFIXES)


def _reading_options() -> dict[str, str | None]:
    with st.container(horizontal=True):
        unset: dict[str, Any] = {"index": None, "placeholder": "Work it out"}
        return {
            "date_order": st.selectbox("Date order", ("day-first", "month-first"), **unset),
            "decimal": st.selectbox("Decimal mark", ("point", "comma"), **unset),
            "encoding": st.text_input("Encoding", placeholder="Work it out") or None,
        }


def _preview(path: Path, encoding: str | None) -> Table:
    return _read_preview(path, encoding, path.stat().st_mtime_ns if path.exists() else 0)


@st.cache_resource(max_entries=4, ttl=600, show_spinner="Reading")
def _read_preview(path: Path, encoding: str | None, changed: int) -> Table:
    return preview_table(path, encoding)


def _show(table: Table) -> None:
    rows = table.rows.head(PREVIEW_ROWS).replace(LIST_SEPARATOR, ", ", regex=True)
    st.dataframe(rows, hide_index=True, row_height=28, placeholder="")


def _confirm_roles(table: Table, key: str) -> Columns:
    guessed = guess_main_roles(table, {}, strict=False)
    chosen = _role_boxes(table, guessed, (*MAIN_ROLES, "ignore"), key)
    taken = {column for columns in chosen.values() for column in columns}
    # Or the pipeline would guess the same role again.
    freed = [c for role in MAIN_ROLES for c in guessed.get(role, []) if c not in taken]
    return chosen | ({"field": freed} if freed else {})


def _confirm_side_roles(table: Table, side: str, main_column: str, key: str) -> Columns:
    widgets.caption(table.account.file)
    _show(table)
    guessed = side_roles(table, side, main_column, {})
    guessed[f"{side}_key"] = guessed.pop(side)
    roles = ("item_key", "name", "category") if side == "item" else ("user_key",)
    return _role_boxes(table, guessed, roles, key)


def _role_boxes(table: Table, guessed: Columns, roles: tuple[str, ...], key: str) -> Columns:
    names, chosen = list(table.rows.columns), {}
    with st.container(horizontal=True):
        for role in roles:
            label, default = role.replace("_", " ").capitalize(), guessed.get(role, [])
            same: dict[str, Any] = {"key": f"{role} in {key}", "placeholder": "None", "width": 185}
            if role in _SEVERAL:
                chosen[role] = st.multiselect(label, names, default, **same)
            else:
                index = names.index(default[0]) + 1 if default else 0
                pick = st.selectbox(label, [None, *names], index, lambda n: n or "(none)", **same)
                chosen[role] = [pick] if pick else []
    return {role: columns for role, columns in chosen.items() if columns}


def _free_name(data: Path) -> str:
    stem = re.sub(r"\W+", "-", data.name.partition(".")[0]).strip("-")[:60] or "run"
    names = (stem, *(f"{stem}-{number}" for number in range(2, 10_000)))
    return next(name for name in names if not (RUNS_FOLDER / name).exists())
