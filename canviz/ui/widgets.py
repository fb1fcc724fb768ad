"""What pages are built from. Users' text goes through these, as Streamlit's own read Markdown."""

import base64
import html
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from canviz.progress import Progress
from canviz.report.html import part
from canviz.report.panel import LINK, Chart, Columns, Html, Panel, Recipe
from canviz.ui import url

_LINKED = st.components.v2.component(
    "canviz_linked_html",
    js=(files("canviz.ui") / "linked.js").read_text("utf-8"),
    isolate_styles=False,
)
_SAVER = st.components.v2.component(
    "canviz_saver", js=(files("canviz.ui") / "saver.js").read_text("utf-8"), isolate_styles=False
)


def answer(*sentences: str) -> None:
    """The sentences that open a page."""
    st.html(part("answer", sentences))


def text(content: str) -> None:
    """A paragraph."""
    st.html(part("text", content))


def caption(content: str) -> None:
    """A muted paragraph."""
    st.html(part("text", content, "cv-muted"))


def notice(content: str) -> None:
    """A warning."""
    st.html(part("text", content, "cv-notice"))


def error(content: str) -> None:
    """What went wrong."""
    st.html(part("text", content, "cv-error"))


def section(title: str, explanation: str = "") -> None:
    """A heading."""
    st.html(part("section", title, explanation))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """A table whose first `left` columns are aligned left."""
    st.html(part("table", header, rows, left=left))


def show(panel: Panel) -> None:
    """Draw a panel, with this viewer's choices added to its links."""
    resolve = url.resolver()

    def with_choices(link: re.Match[str]) -> str:
        return f'{link[1]}href="{html.escape(resolve(html.unescape(link[2])))}"'

    for block in panel.blocks:
        match block:
            case Html(markup, key=""):
                st.html(markup)
            case Html(markup, key):
                linked(LINK.sub(with_choices, str(markup)), key)
            case Chart(figure, key, target):
                chart(figure, key, target)
            case Recipe(toml):
                st.code(toml, "toml")
            case Columns(panels, widths, gap):
                for column, inner in zip(st.columns(widths, gap=gap), panels, strict=True):
                    with column:
                        show(inner)


def linked(markup: str, key: str) -> None:
    """HTML from our templates, whose links move within the app without reloading it."""

    def follow() -> None:
        url.follow(st.session_state[key]["link"])

    _LINKED(data={"html": markup}, key=key, on_link_change=follow)


def download(label: str, content: Callable[[], bytes], name: str) -> None:
    """A button that saves `content()` under `name`, as they are once the click has been seen.

    Streamlit's own button serves the file of the run before the click, which misses whatever was
    typed without Enter.
    """
    with st.container(horizontal=True):
        if st.button(label):
            encoded = base64.b64encode(content()).decode()
            _SAVER(data={"click": uuid.uuid4().hex, "name": name, "base64": encoded}, width=1)


def chart(figure: go.Figure, key: str, target: Callable[[int], str] | None = None) -> None:
    """`target` gives the link to follow, for the number that a clicked mark carries."""
    config = {"displayModeBar": False}
    if target is None:
        st.plotly_chart(figure, key=key, config=config)
        return

    def clicked() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            url.follow(url.resolver()(target(int(point["customdata"][0]))))

    st.plotly_chart(figure, key=key, config=config, on_select=clicked, selection_mode="points")


def select(label: str, key: str, options: Mapping[str, str], **more: Any) -> str:
    """A drop-down kept in the address. `options` maps values to words, the default first."""
    return _choice(st.selectbox, label, key, options, **more)


def menu(label: str, key: str, options: Mapping[str, str], width: int | None = None) -> str:
    """The same with its label hidden."""
    return select(label, key, options, width=width or "stretch", label_visibility="collapsed")


def switch(label: str, key: str, options: Mapping[str, str]) -> str:
    """The same as a row of buttons, whose words must be our own."""
    return _choice(
        st.segmented_control, label, key, options, required=True, label_visibility="collapsed"
    )


def slider(label: str, key: str, steps: Sequence[float], default: float, **more: Any) -> float:
    """A slider over these steps, kept in the address."""
    values = {f"{step:g}": f"{step:g}" for step in steps}
    return float(_choice(st.select_slider, label, key, values, f"{default:g}", **more))


def text_box(label: str, key: str, hint: str) -> str:
    """A line of text, kept in the address."""
    value = st.query_params.get(key, "")
    _bound(st.text_input, key, value, label, placeholder=hint)
    return value


def whole_number(label: str, key: str, value: int, most: int) -> None:
    """A number from 0 to `most`, kept in the address."""
    _bound(st.number_input, key, value, label, 0, most, width=130)


def _choice(
    widget: Callable[..., Any],
    label: str,
    key: str,
    options: Mapping[str, str],
    default: str | None = None,
    **more: Any,
) -> str:
    values = list(options)
    value = url.read(key, lambda given: values[values.index(given)], default or values[0])
    _bound(widget, key, value, label, values, format_func=options.__getitem__, **more)
    return value


def _bound(
    widget: Callable[..., Any], key: str, value: str | int, *arguments: Any, **more: Any
) -> None:
    """Streamlit's own binding puts labels in the address, and resets a bad value silently."""
    state = f"choice of {key}"
    st.session_state[state] = value

    def changed() -> None:
        url.update(**{key: None if st.session_state[state] == "" else st.session_state[state]})

    widget(*arguments, key=state, on_change=changed, **more)


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar that appears only if there is work to report."""
    slot, shown = st.empty(), -1

    def show(task: str, done: float) -> None:
        nonlocal shown
        if int(done * 20) != shown:
            shown = int(done * 20)
            slot.progress(float(done), task) if done < 1 else slot.empty()

    yield show
    slot.empty()
