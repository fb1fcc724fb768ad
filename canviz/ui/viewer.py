"""The run and the models that this viewer is looking at."""

import streamlit as st

from canviz.api.explorer import Explorer
from canviz.errors import InputError
from canviz.report.wording import model_label
from canviz.ui import library, url, widgets


def explorer() -> Explorer:
    return url.read("run", _opened, None) or library.default_run()


def models() -> list[str]:
    run = explorer()
    first, second = (url.read(key, run.run.model_name, None) for key in ("model", "against"))
    pair = run.pair(first, second)
    if second == pair[0]:
        url.update(against=None)
    return pair


def gated_model() -> str:
    """The viewer's model. If it has no gates, say so in a line and end the page."""
    run, model = explorer(), models()[0]
    if not run.architecture(model).has_gates:
        gated = [model_label(m) for m in run.models if run.architecture(m).has_gates]
        advice = f"Choose {' or '.join(gated)} in the sidebar." if gated else "No model here has."
        widgets.answer(f"{model_label(model)} has no gates or heads.", advice)
        st.stop()
    return model


def unit(everything: bool = False) -> str | None:
    """A choice of behaviour type, where there is one. None stands for all, or for the only one."""
    units = explorer().units
    if len(units) == 1:
        return None
    options = ({"": "All"} if everything else {}) | {name: name for name in units}
    return widgets.select("Behaviour type", "unit", options, width=200) or None


def where() -> str | None:
    options = {"": "All cases"} | {name: name for name in explorer().slices}
    return widgets.select("Slice", "slice", options, width=280) or None


def _opened(key: str) -> Explorer:
    found = library.find(key)
    if found is None:
        raise InputError("That run is not open on this server. Open it on the Data page.")
    return found
