"""The Case page's controls for changing a case. The edits live in the address."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from canviz.errors import InputError
from canviz.report.html import part
from canviz.report.panel import address
from canviz.ui import url, widgets
from canviz.views.case import Case
from canviz.views.case_panels import CasePanels
from canviz.views.explorer import Explorer

MOST_ADDED = 50


def read_case(run: Explorer, default: Callable[[], int]) -> Case:
    """The case in the address, with each of its edits that can be made."""
    case = url.read("case", lambda text: run.case(int(text)), None) or run.case(default())
    for key in ("hide", "add", "candidate", "set"):
        case = url.read(key, partial(_edited, run, case, key), case)
    return case


def section(run: Explorer, case: Case, panels: CasePanels) -> None:
    """The editors, what the edits moved, and the search for a counterfactual."""
    names, types = panels.item_choices(), run.behaviour_types
    candidate = case.candidate["id"]
    rivals = [item for item in names if item != candidate]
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
        pick_item("Swap the candidate for", options=rivals, **swapped)
    with add:
        kind = types[0]
        if len(types) > 1:
            kind = widgets.select("Add a behaviour of type", "type", {name: name for name in types})
        added = _following(
            "addition", lambda item: panels.address(add=(*case.edits.add, (kind, item)))
        )
        pick_item("Add this item", **added)
    with field:
        _field_editor(case, panels)
    widgets.show(panels.changes())
    widgets.show(panels.counterfactual_method())
    rival = st.query_params.get("rival")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = _following("rival", lambda item: address(case=case.number, rival=item, find=1))
        pick_item("Rival (optional)", options=rivals, width=320, **chosen)
        widgets.button("Search", address(case=case.number, find=1))
    if rival:
        st.html(part("chips", [(f"Rival: {names.get(rival, rival)}", address(rival=None))]))
    if st.query_params.get("find"):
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
    options = {name: f"{name} (was {stored})" for name, (stored, _) in fields.items()}
    name = widgets.select("Change a field", "field", options)
    changed = _following(
        f"new value of {name}",
        lambda value: panels.address(fields=(dict(case.edits.fields) | {name: value}).items()),
    )
    if (known := fields[name][1]) is None:
        st.number_input("To", value=None, **changed)
    else:
        st.selectbox("To", known, None, placeholder="Choose a value", **changed)


def _following(key: str, link: Callable[[str], str]) -> dict[str, Any]:
    """A widget's arguments that move its value into the address, and clear the widget."""

    def follow() -> None:
        value, st.session_state[key] = st.session_state[key], None
        if value is not None:
            url.follow(link(str(value)))

    return {"key": key, "on_change": follow}
