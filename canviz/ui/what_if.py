"""The Case page's controls for changing a case. The edits live in the address."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from canviz.errors import InputError
from canviz.ui import url, widgets
from canviz.views.case import Case
from canviz.views.case_panels import CasePanels
from canviz.views.explorer import Explorer

MOST_ADDED = 50


def read_case(run: Explorer, default: int) -> Case:
    """The case in the address, with each of its edits that can be made."""
    case = url.read("case", lambda text: run.case(int(text)), run.case(default))
    for key in ("hide", "add", "candidate", "set"):
        case = url.read(key, partial(_edited, run, case, key), case)
    return case


def section(run: Explorer, case: Case, panels: CasePanels) -> None:
    """The editors, what the edits moved, and the search for a counterfactual."""
    names, types = panels.item_choices(), run.behaviour_types
    unlisted = len(run.data.items) > len(names)
    pick_item = partial(
        st.selectbox,
        options=list(names),
        index=None,
        format_func=lambda item: names.get(item, item),
        placeholder="Type a name, or any item's id" if unlisted else "Type a name",
        accept_new_options=unlisted,
    )
    widgets.caption(
        "Change the case and the models are asked again; the cards above show before and after. "
        "To hide a behaviour, click the \u00d7 on its row under History. The link keeps every edit."
    )
    swap, add, field = st.columns(3)
    with swap:
        swapped = _following("swap", lambda item: panels.address(candidate=item))
        pick_item("Swap the candidate for", **swapped)
    with add:
        kind = st.selectbox("Add a behaviour of type", types) if len(types) > 1 else types[0]
        added = _following(
            "addition", lambda item: panels.address(add=(*case.edits.add, (kind, item)))
        )
        pick_item("Add this item", **added)
    with field:
        _field_editor(case, panels)
    widgets.show(panels.changes())
    widgets.show(panels.counterfactual_method())
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rival = pick_item("Rival (optional)", key="rival", width=320)
        searching = st.button("Search")
    if searching:
        with widgets.progress() as progress:
            widgets.show(panels.counterfactual(rival, progress))


def _edited(run: Explorer, case: Case, key: str, text: str) -> Case:
    pairs = [entry.partition(":")[::2] for entry in st.query_params.get_all(key)]
    edits: dict[str, Any] = vars(case.edits) | {"fields": dict(case.edits.fields)}
    if key == "hide":
        edits["hide"] = map(int, text.split(","))
    elif key == "candidate":
        edits["candidate"] = text
    elif key == "set":
        edits["fields"] = dict(pairs)
    elif len(pairs) > MOST_ADDED:
        raise InputError(f"At most {MOST_ADDED} behaviours can be added.")
    else:
        edits["add"] = [(run.behaviour_types[int(number)], item) for number, item in pairs]
    return case.what_if(**edits)


def _field_editor(case: Case, panels: CasePanels) -> None:
    fields = panels.field_choices()
    if not fields:
        widgets.caption("This run has no user or context fields to change.")
        return
    name = st.selectbox(
        "Change a field", list(fields), format_func=lambda n: f"{n} (was {fields[n][0]})"
    )
    changed = _following(
        f"new value of {name}",
        lambda value: panels.address(fields=(dict(case.edits.fields) | {name: value}).items()),
    )
    if (known := fields[name][1]) is None:
        st.number_input("To", value=None, **changed)
    else:
        st.selectbox("To", known, None, placeholder="Choose a value", **changed)


def _following(key: str, address: Callable[[str], str]) -> dict[str, Any]:
    """A widget's arguments that move its value into the address, and clear the widget."""

    def follow() -> None:
        value, st.session_state[key] = st.session_state[key], None
        if value is not None:
            url.follow(url.resolver()(address(str(value))))

    return {"key": key, "on_change": follow}
