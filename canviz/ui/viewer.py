"""The run and the models that this viewer is looking at."""

import streamlit as st

from canviz.report.panel import address
from canviz.report.wording import in_order, model_label
from canviz.ui import library, url, widgets
from canviz.views.case_list import CaseList
from canviz.views.explorer import Explorer


def explorer() -> Explorer:
    """The run that the address names, or else the server's default."""
    key = st.query_params.get("run")
    run = library.find(key) if key else library.default_run()
    return url.choice("output", run.at_output, run)


def models() -> list[str]:
    """The one or two models that the address names, with the defaults filled in."""
    run = explorer()
    return run.pair(
        *(url.choice(key, lambda name: run.pair(name)[0], None) for key in ("model", "against"))
    )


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


def where(
    label: str = "Slice", key: str = "slice", default: str = "", link: str = "?"
) -> str | None:
    """A choice among the run's slices. None stands for all cases."""
    options = {"all": "All cases"} | {name: name for name in in_order(explorer().slices)}
    chosen = widgets.select(label, key, options, default, 280, link)
    return None if chosen == "all" else chosen


def case_list(default: str) -> CaseList:
    """The list of cases that the address describes. Its preset is `default` if it names none."""
    run, pair = explorer(), models()
    presets, slices = run.case_list("All", "", None, *pair).presets, ["all", *run.slices]
    preset = url.choice("list", lambda name: presets[presets.index(name)], default)
    where = url.choice("slice", lambda name: slices[slices.index(name)], "all")
    search = st.query_params.get("search", "")
    cases = run.case_list(preset, search, None if where == "all" else where, *pair)
    cases = url.read("among", lambda text: cases.only(map(int, text.split(","))), cases)
    return url.choice("sort", cases.sorted_by, cases)


def open_link(key: str) -> str:
    """The link to the Overview of the run with this `key`, or with none of the default run."""
    return address("./", run=key, model=None, against=None, output=None)
