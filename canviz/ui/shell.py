"""Navigation, the sidebar, and what happens around every page."""

from functools import cache
from importlib.resources import files

import streamlit as st

from canviz.errors import InputError
from canviz.locations import APP_FOLDER
from canviz.report.html import stylesheet
from canviz.report.wording import model_label
from canviz.ui import background, url, viewer, widgets

PAGES = {
    "Explain": ("overview", "cases", "case"),
    "Debug": ("gates", "heads", "attention", "fields", "training"),
    "Decide": ("compare", "launch"),
    "Data": ("data",),
}
_LOGO = files("canviz.ui") / "logo.svg"
_ICON = files("canviz.ui") / "icon.svg"


def main() -> None:
    # Before the navigation, or the sidebar may be drawn at its default width.
    """Draw the page that the address names, inside the navigation."""
    st.set_page_config(page_icon=str(_ICON), layout="wide", initial_sidebar_state=210)
    pages = {
        name: st.Page(
            APP_FOLDER / "pages" / f"{name}.py", title=name.capitalize(), default=name == "overview"
        )
        for names in PAGES.values()
        for name in names
    }
    page = st.navigation(
        {group: [pages[n] for n in names] for group, names in PAGES.items()}, expanded=True
    )
    st.set_page_config(f"{page.title} · canviz")
    if (destination := url.take_destination()) and destination[0] in pages:
        st.switch_page(pages[destination[0]], query_params=destination[1])
    st.logo(str(_LOGO), size="large")
    st.html(_styles())
    url.restore_sticky()
    try:
        _sidebar()
        page.run()
        background.warm_up(viewer.explorer())
    except InputError as problem:
        widgets.error(str(problem))


def _sidebar() -> None:
    explorer = viewer.explorer()
    first, *second = viewer.models()
    names = {name: model_label(name) for name in explorer.models}
    with st.sidebar:
        widgets.select("Model", "model", names, default=first)
        if second:
            others = {name: label for name, label in names.items() if name != first}
            widgets.select("Beside", "against", others, default=second[0])
        widgets.caption(explorer.about.title)


@cache
def _styles() -> str:
    return f"<style>{stylesheet()}{(files('canviz.ui') / 'app.css').read_text('utf-8')}</style>"
