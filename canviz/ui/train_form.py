"""The Data page's way from files to a training job. The address holds the whole form."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

import streamlit as st

from canviz.errors import InputError
from canviz.report.panel import address
from canviz.ui import files, url, widgets
from canviz.ui.column_roles import confirm_roles, role_keys, show_example
from canviz.views import jobs
from canviz.views.saved_runs import RUNS_FOLDER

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
    widgets.section("How to read the files")
    options, inputs = _reading_options(), jobs.Inputs(**paths)
    widgets.section(
        "Check the columns",
        "These roles are guesses. Other columns become fields where that is safe.",
    )
    read = confirm_roles(inputs, options)
    readable = show_example(inputs, read)
    widgets.section("Train")
    named = widgets.listed("models")
    models = [m for m in (jobs.DEFAULT_MODELS if named is None else named) if m in jobs.KINDS]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        widgets.several("Models", "models", list(jobs.KINDS), models, 340)
        epochs = widgets.number("Epochs", "epochs", hint="By data size", width=120)
        free = jobs.free_name(inputs.data, RUNS_FOLDER)
        name = widgets.text_box("Save in runs/ as", "name", default=free, width=200)
        start = st.button("Train", type="primary", disabled=not (models and readable))
    if epochs is not None and epochs not in range(1, 101):
        raise InputError("“Epochs” takes a whole number from 1 to 100.")
    if not re.fullmatch(r"\w[\w .-]{0,80}", name):
        raise InputError("A run's name may hold letters, digits, spaces, dots and hyphens.")
    if start:
        rounds = None if epochs is None else int(epochs)
        url.follow(
            address(job=jobs.train(inputs, models, rounds, read.model_dump(), RUNS_FOLDER / name))
        )
        st.rerun()


def _choose_files() -> dict[str, Path]:
    ways = {"upload": "Upload", "disk": "Pick on this machine"}
    uploading = widgets.switch("Where the files are", "files", ways) == "upload"
    nearby = [] if uploading else _nearby_files()
    paths = {}
    for column, (role, label) in zip([*st.columns(2), *st.columns(2)], _FILES.items(), strict=True):
        stale = role_keys(role)
        with column:
            if uploading:
                path = files.upload_box(label, role, stale)
            else:
                path = files.path_box(label, role, nearby, stale)
        if path:
            paths[role] = path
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
    def select(label: str, key: str, *values: str) -> str | None:
        options = {value: value or "Work it out" for value in values}
        return widgets.select(label, key, options, width=150) or None

    with st.container(horizontal=True):
        options = {
            "date_order": select("Date order", "dates", "", "day-first", "month-first"),
            "decimal": select("Decimal mark", "decimal", "", "point", "comma"),
            "encoding": widgets.text_box("Encoding", "encoding", "Work it out", width=150) or None,
            "history_order": select("Order of histories", "order", "oldest-first", "newest-first"),
        }
        share = widgets.number("Share of users", "share", 1, width=150)
    if share is None or not 0 < share <= 1:
        raise InputError("“Share of users” is a fraction above 0, and up to 1.")
    return options | {"sample_users": share}
