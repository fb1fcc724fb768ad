"""The run and the models that this viewer is looking at."""

import streamlit as st

from canviz.errors import InputError
from canviz.report.wording import model_label
from canviz.ui import library, url, widgets
from canviz.views.explorer import Explorer


def explorer() -> Explorer:
    """The run that the address names, or else the server's default."""
    return url.read("run", _opened, None) or library.default_run()


def models() -> list[str]:
    """The one or two models that the address names, with the defaults filled in."""
    run = explorer()
    first, second = (
        url.read(key, lambda name: run.pair(name)[0], None) for key in ("model", "against")
    )
    pair = run.pair(first, second)
    if second == pair[0]:
        url.update(against=None)
    return pair


def warn(of_everything: bool = True) -> None:
    """Show the run's warnings, or only those that say that its AUCs cannot judge a model."""
    run = explorer()
    for warning in run.warnings if of_everything else run.doubts:
        widgets.notice(warning)


def model_with(view: str) -> str:
    """The viewer's model. If it does not have this view, say so in a line and end the page."""
    run, model = explorer(), models()[0]
    if reason := run.obstacle(view, model):
        able = [model_label(name) for name in run.models if not run.obstacle(view, name)]
        widgets.answer(f"{reason} Choose {' or '.join(able)} in the sidebar." if able else reason)
        st.stop()
    return model


def unit(names: list[str], label: str = "Behaviour type", everything: bool = False) -> str | None:
    """A choice among them, where there is one. None stands for all, or for the only one."""
    if len(names) == 1:
        return None
    options = ({"": "All"} if everything else {}) | {name: name for name in names}
    return widgets.select(label, "unit", options, width=200) or None


def where(label: str = "Slice", key: str = "slice", default: str = "") -> str | None:
    """A choice among the run's slices. None stands for all cases."""
    options = {"all": "All cases"} | {name: name for name in explorer().slices}
    chosen = widgets.select(label, key, options, default=default, width=280)
    return None if chosen == "all" else chosen


def _opened(key: str) -> Explorer:
    found = library.find(key)
    if found is None:
        raise InputError("That run is not open on this server. Open it on the Data page.")
    return found
