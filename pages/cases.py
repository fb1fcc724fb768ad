"""Which cases are worth opening?"""

from typing import Any

import streamlit as st

from canviz.analysis.selection import PRESETS
from canviz.report.wording import count, model_label, quoted
from canviz.ui import url, viewer, widgets

MOST_ROWS = 10_000

explorer, models = viewer.explorer(), viewer.models()
wording, one, other = explorer.wording, model_label(models[0]), model_label(models[-1])
meanings = {
    "Typical": "the most ordinary first, in error, agreement and history length",
    "Models disagree most": f"ordered by how far {one} and {other} are apart",
    "Confidently wrong": f"where {one} leans the wrong way, the surest first",
    "Confidently right": f"that were {wording.action} and that {one} favoured, the surest first",
    "Long history": "with over 20 behaviours, the longest first",
    "Short history": "with 1 to 4 behaviours",
    "Empty history": "with no behaviours at all",
    "All": "in the order of the run",
}

st.title("Cases", anchor=False)
opening = st.container()
offered = [preset for preset in PRESETS if len(models) > 1 or preset != "Models disagree most"]
preset = widgets.switch("Preset", "list", {name: name for name in offered})
with st.container(horizontal=True):
    search = widgets.text_box("Search", "search", "A user's id, or an item's id, name or category")
    where = viewer.where()

rows = explorer.matching(preset, search, where, *models)
with opening:
    matching = f" matching {quoted(search)}" if search else ""
    hint = "Click a row to open it." if len(rows) else "Try another preset or search."
    widgets.answer(f"{count(len(rows), 'case')}{matching}, {meanings[preset]}.", hint)

shown = (
    explorer.case_table(rows[:MOST_ROWS])
    .reset_index()
    .assign(label=lambda t: t["label"].map(wording.outcome))
)
scores = {
    f"{model}_score": st.column_config.ProgressColumn(
        f"{model_label(model)} {wording.score}".replace("score", "").strip(),
        min_value=0,
        max_value=1,
        format="%.3f",
        color=explorer.colours[model],
        width=120,
    )
    for model in models
}
columns: dict[str, Any] = {
    "case": st.column_config.NumberColumn("Case", format="%d"),
    "user": wording.user.capitalize(),
    "name": st.column_config.TextColumn("Candidate", width=250),
    "label": "Outcome",
    **scores,
    "history": "Behaviours",
}
if wording.clock:
    columns["time"] = st.column_config.DatetimeColumn("When", format="D MMM YYYY")
if preset in ("Short history", "Empty history") and shown["note"].notna().any():
    columns["note"] = "Note"


def open_row() -> None:
    for row, _ in st.session_state["case table"]["selection"]["cells"]:
        url.follow(url.address("case", case=int(shown["case"][row]), list=preset))


st.dataframe(
    shown[list(columns)],
    hide_index=True,
    height=560,
    column_config=columns,
    placeholder="",
    key="case table",
    on_select=open_row,
    selection_mode="single-cell",
)
if len(rows) > MOST_ROWS:
    widgets.caption(
        f"The table holds the first {MOST_ROWS:,}. Search, or choose a slice, for the rest."
    )
