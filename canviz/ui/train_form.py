"""The Data page's way from files to a training job."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import streamlit as st

from canviz.errors import InputError
from canviz.ui import url, widgets
from canviz.ui.column_roles import confirm_roles, show_example
from canviz.views import jobs
from canviz.views.uploads import saved

RUNS_FOLDER = Path("runs")
_FILES = {
    "data": "Event log or prepared rows",
    "items": "Item table (optional)",
    "users": "User table (optional)",
    "test": "Test rows (optional)",
}
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|txt|dat|gz|bz2|xz|zst|zip|xlsx|jsonl|parquet|orc|inter|item|user)$", re.IGNORECASE
)
_MARKS_OF_A_TABLE = ("_delta_log", "_SUCCESS")  # in a folder that is one table


def train_form() -> None:
    """Choose files, confirm their columns, and start a job."""
    paths = _choose_files()
    if "data" not in paths:
        widgets.caption(
            "An event log needs a user, an item and a time. Prepared rows need an item and a "
            "history. Text, Excel, JSON Lines, Parquet and ORC files all work, packed or not. To "
            "read a folder of parts or a Delta Lake table, pick it on this machine."
        )
        return
    with st.expander("How to read the files"):
        options = _reading_options()
    inputs = jobs.Inputs(**paths)
    widgets.section(
        "Check the columns",
        "These roles are guesses. Other columns become fields where that is safe.",
    )
    read = confirm_roles(inputs, options)
    readable = show_example(inputs, read)
    widgets.section("Train")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        models = st.multiselect("Models", jobs.KINDS, jobs.DEFAULT_MODELS)
        epochs = st.number_input("Epochs", 1, 100, None, placeholder="By data size", width=170)
        name = st.text_input("Save in runs/ as", _free_name(inputs.data), width=220)
        start = st.button("Train", type="primary", disabled=not (models and readable))
    if start:
        if not re.fullmatch(r"\w[\w .-]{0,80}", name):
            raise InputError("A run's name may hold letters, digits, spaces, dots and hyphens.")
        url.update(job=jobs.train(inputs, models, epochs, read.model_dump(), RUNS_FOLDER / name))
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
    tables = []
    found = (path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in Path().glob(pattern))
    for path in islice(found, 20_000):
        if path.name in _MARKS_OF_A_TABLE:
            tables.append(str(path.parent))
        elif _TABLE_NAME.search(path.name):
            tables.append(str(path))
    return sorted(tables)


def _reading_options() -> dict[str, Any]:
    with st.container(horizontal=True):
        unset: dict[str, Any] = {"index": None, "placeholder": "Work it out"}
        return {
            "date_order": st.selectbox("Date order", ("day-first", "month-first"), **unset),
            "decimal": st.selectbox("Decimal mark", ("point", "comma"), **unset),
            "encoding": st.text_input("Encoding", placeholder="Work it out") or None,
            "history_order": st.selectbox("Order of histories", ("oldest-first", "newest-first")),
        }


def _free_name(data: Path) -> str:
    stem = re.sub(r"\W+", "-", data.name.partition(".")[0]).strip("-")[:60] or "run"
    names = (stem, *(f"{stem}-{number}" for number in range(2, 10_000)))
    return next(name for name in names if not (RUNS_FOLDER / name).exists())
