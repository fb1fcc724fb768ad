"""Navigation, the sidebar, and what happens around every page."""

from functools import cache
from importlib.resources import files

import streamlit as st

from canviz.errors import InputError
from canviz.locations import APP_FOLDER
from canviz.report.html import control, stylesheet
from canviz.report.panel import address
from canviz.report.wording import model_label
from canviz.ui import background, library, url, viewer, widgets
from canviz.views.explorer import Explorer

PAGES = {
    "Explain": ("overview", "cases", "case"),
    "Debug": ("gates", "heads", "attention", "fields", "training"),
    "Decide": ("compare", "launch"),
    "Data": ("data",),
}
_LOGO = files("canviz.ui") / "logo.svg"
_ICON = files("canviz.ui") / "icon.svg"


def main() -> None:
    """Draw the page that the address names, beside the sidebar."""
    pages = {
        name: st.Page(
            APP_FOLDER / "pages" / f"{name}.py", title=name.capitalize(), default=name == "overview"
        )
        for names in PAGES.values()
        for name in names
    }
    page = st.navigation(list(pages.values()), position="hidden")
    st.set_page_config(f"{page.title} · canviz", str(_ICON), "wide", 210)
    st.logo(str(_LOGO), size="large")
    st.html(_styles())
    url.route()
    with background.real_request():
        try:
            explorer = viewer.explorer()
        except InputError as problem:
            _no_run(str(problem))
            return
        with st.sidebar:
            _sidebar(explorer, page.url_path)
        with widgets.errors():
            page.run()
    background.warm_up(explorer)


def _no_run(reason: str) -> None:
    widgets.error(reason)
    if st.query_params.get("run"):
        widgets.button("Go to the run that this server shows", viewer.open_link(""))


def _sidebar(explorer: Explorer, current: str) -> None:
    navigation = st.container()
    first, *second = viewer.models()
    groups = {
        group: [
            {
                "title": name.capitalize(),
                "path": (path := "" if name == "overview" else name),
                "link": address(path or "./"),
                "current": path == current,
                "obstacle": _obstacle(explorer, name, first),
            }
            for name in names
        ]
        for group, names in PAGES.items()
    }
    navigation.html(control("sidebar", groups))
    names = {name: model_label(name) for name in explorer.models}
    widgets.drop_down("Model", "model", names, first)
    if second:
        others = {name: label for name, label in names.items() if name != first}
        widgets.drop_down("Beside", "against", others, second[0])
    if explorer.output:
        outputs = {name: name for name in explorer.outputs}
        widgets.drop_down("Output", "output", outputs, explorer.output)
    if len(runs := library.open_runs()) > 1:
        widgets.select("Run", "run", runs, link=viewer.open_link(""))
    named = explorer.run.name not in ("", explorer.about.title)
    widgets.caption(f"“{explorer.run.name}”: " * named + explorer.about.title)


def _obstacle(explorer: Explorer, page: str, model: str) -> str | None:
    """Why a page has little to say of this model. It is then dimmed, and still opens."""
    if page in ("gates", "heads", "attention", "fields"):
        return explorer.obstacle(page, model)
    info = explorer.run.models[model]
    if page == "training" and not info.recipe and info.records().empty:
        return f"{model_label(model)}'s training was not recorded."
    if page == "compare" and len(explorer.models) == 1:
        return "This run has one model."
    return None


@cache
def _styles() -> str:
    return f"<style>{stylesheet()}{(files('canviz.ui') / 'app.css').read_text('utf-8')}</style>"
