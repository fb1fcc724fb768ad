"""The case, and its what-if edits, as parameters of the address."""

from dataclasses import replace

import streamlit as st

from canviz.analysis.edits import Edits
from canviz.arrays import Array
from canviz.errors import InputError
from canviz.ui import url
from canviz.views.case import Case
from canviz.views.case_views import HideLink
from canviz.views.explorer import Explorer

MOST_ADDED = 50
EDIT_KEYS = ("hide", "add", "candidate", "set")


def read_case(explorer: Explorer, default: int) -> Case:
    case = url.read("case", lambda text: explorer.case(int(text)), explorer.case(default))
    for key in EDIT_KEYS:
        case = url.read(key, lambda _, case=case, key=key: _edited(case, key), case)  # type: ignore[misc]
    return case


def parameters(case: Case, edits: Edits) -> dict[str, url.Value]:
    return {
        "case": case.number,
        "hide": ",".join(map(str, edits.hide)) or None,
        "add": [f"{case.space.units.index(unit)}:{item}" for unit, item in edits.add],
        "candidate": edits.candidate,
        "set": [f"{name}:{value}" for name, value in edits.fields],
    }


def edit_link(case: Case, edits: Edits) -> str:
    return url.address("", **url.current() | parameters(case, edits))


def hide_link(case: Case) -> HideLink:
    others = {key: value for key, value in url.current().items() if key not in EDIT_KEYS}
    base = url.address("", **others | {"case": None})

    def link(behaviours: Array) -> str:
        return base + "&" + url.query(parameters(case, case.hiding(behaviours)))

    return link


def _edited(case: Case, key: str) -> Case:
    texts = st.query_params.get_all(key)
    pairs = [(before, after) for before, _, after in (text.partition(":") for text in texts)]
    if key == "hide":
        edits = replace(case.edits, hide=tuple(sorted({int(n) for n in texts[-1].split(",")})))
    elif key == "candidate":
        edits = replace(case.edits, candidate=texts[-1])
    elif key == "set":
        edits = replace(case.edits, fields=tuple(dict(pairs).items()))
    elif len(pairs) > MOST_ADDED:
        raise InputError(f"At most {MOST_ADDED} behaviours can be added.")
    else:
        edits = replace(
            case.edits, add=tuple((case.space.units[int(n)], item) for n, item in pairs)
        )
    return case.edited(edits)
