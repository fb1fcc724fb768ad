"""Which model is better, for whom, and how sure are we?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from canviz.report.wording import quoted
from canviz.ui import access, viewer, widgets
from canviz.views.compare_panels import ComparePanels
from canviz.views.sweep import Sweep, nearby_sweeps

explorer, models = viewer.explorer(), viewer.models()


def sweep(opening: DeltaGenerator) -> None:
    nearby, hint = nearby_sweeps(), "Choose, or type any path"
    first = next(iter(nearby), "")
    folder = widgets.text_box("Sweep folder", "sweep", hint, first, suggestions=nearby)
    if not folder:
        with opening:
            widgets.answer("No sweep is open. A sweep varies a recipe's options, one at a time.")
        widgets.caption("To make one: canviz sweep DATA --config recipe.toml --out FOLDER")
        return
    results = Sweep(folder)
    with opening:
        for warning in results.warnings:
            widgets.notice(warning)
        widgets.answer(f"The sweep on {quoted(results.title)}:", results.verdict())
    widgets.show(results.panel())


st.title("Compare", anchor=False)
opening, tabs = st.container(), {"overall": "Overall"}
if len(models) > 1:
    tabs |= {"slices": "By slice", "worth": "Is it worth it?"}
if not access.is_shared():
    tabs["sweep"] = "Sweeps"
tab = widgets.switch("Section", "tab", tabs)
if tab == "sweep":
    sweep(opening)
elif len(models) == 1:
    with opening:
        viewer.warn()
        alone = "This run has one model, so there is no other to compare it with."
        widgets.answer(*explorer.overview().sentences(), alone)
    widgets.show(explorer.overview().standings_panel())
else:
    panels = ComparePanels(explorer.compare(*models))
    with opening:
        viewer.warn()
        with st.spinner("Measuring"):
            headline = panels.headline(tab)
        widgets.show(headline)
    if tab == "slices":
        widgets.show(panels.slices(widgets.menu("Slices", "slices", panels.slice_groups, 340)))
    else:
        widgets.show(panels.worth() if tab == "worth" else panels.overall())
