"""Which cases are worth opening?"""

from typing import Any

import streamlit as st

from canviz.ui import url, viewer, widgets

MOST_ROWS = 10_000

explorer, models = viewer.explorer(), viewer.models()


def column(name: str, label: str, color: str | None = None) -> Any:
    config = st.column_config
    if color:
        return config.ProgressColumn(
            label, min_value=0, max_value=1, format="%.3f", color=color, width=120
        )
    special = {
        "case": config.NumberColumn(label, format="%d"),
        "name": config.TextColumn(label, width=250),
        "time": config.DatetimeColumn(label, format="D MMM YYYY"),
    }
    return special.get(name, label)


def open_row() -> None:
    for row, _ in st.session_state["case table"]["selection"]["cells"]:
        url.follow(url.address("case", case=int(cases.numbers[row]), list=preset))


st.title("Cases", anchor=False)
opening = st.container()
preset = widgets.switch("Preset", "list", {name: name for name in explorer.case_list().presets})
with st.container(horizontal=True):
    search = widgets.text_box("Search", "search", "A user's id, or an item's id, name or category")
    where = viewer.where()

cases = explorer.case_list(preset, search, where, *models)
with opening:
    hint = "Click a row to open it." if len(cases.numbers) else "Try another preset or search."
    widgets.answer(cases.verdict(), hint)
shown, columns = cases.grid(MOST_ROWS)
st.dataframe(
    shown,
    hide_index=True,
    height=560,
    column_config={name: column(name, **style) for name, style in columns.items()},
    placeholder="",
    key="case table",
    on_select=open_row,
    selection_mode="single-cell",
)
if len(cases.numbers) > MOST_ROWS:
    widgets.caption(
        f"The table holds the first {MOST_ROWS:,}. Search, or choose a slice, for the rest."
    )
