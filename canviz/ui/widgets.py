"""What pages are built from. Users' text goes through these, as Streamlit's own read Markdown."""

import base64
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from canviz.progress import Progress
from canviz.report.html import part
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
    st.html(part("answer", sentences))


def text(content: str) -> None:
    st.html(part("text", content))


def caption(content: str) -> None:
    st.html(part("text", content, "cv-muted"))


def notice(content: str) -> None:
    st.html(part("text", content, "cv-notice"))


def error(content: str) -> None:
    st.html(part("text", content, "cv-error"))


def section(title: str, explanation: str = "") -> None:
    st.html(part("section", title, explanation))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    st.html(part("table", header, rows, left=left))


def linked(html: str, key: str) -> None:
    """HTML from our templates, whose links move within the app without reloading it."""

    def follow() -> None:
        url.follow(st.session_state[key]["link"])

    _LINKED(data={"html": str(html)}, key=key, on_link_change=follow)


def download(label: str, content: Callable[[], bytes], name: str) -> None:
    """A button that saves `content()` under `name`, as they are once the click has been seen.

    Streamlit's own button serves the file of the run before the click, which misses whatever was
    typed without Enter.
    """
    with st.container(horizontal=True):
        if st.button(label):
            encoded = base64.b64encode(content()).decode()
            _SAVER(data={"click": uuid.uuid4().hex, "name": name, "base64": encoded}, width=1)


def chart(figure: go.Figure, key: str, on_click: Callable[[int], None] | None = None) -> None:
    """`on_click` gets the number that the clicked mark carries."""
    config = {"displayModeBar": False}
    if on_click is None:
        st.plotly_chart(figure, key=key, config=config)
        return

    def clicked() -> None:
        for point in st.session_state[key]["selection"]["points"][:1]:
            on_click(int(point["customdata"][0]))

    st.plotly_chart(figure, key=key, config=config, on_select=clicked, selection_mode="points")


def select(label: str, key: str, options: Mapping[str, str], **more: Any) -> str:
    """A drop-down kept in the address. `options` maps values to words, the default first."""
    return _choice(st.selectbox, label, key, options, **more)


def switch(label: str, key: str, options: Mapping[str, str]) -> str:
    """The same as a row of buttons, whose words must be our own."""
    return _choice(
        st.segmented_control, label, key, options, required=True, label_visibility="collapsed"
    )


def slider(label: str, key: str, steps: Sequence[float], default: float, **more: Any) -> float:
    values = {f"{step:g}": f"{step:g}" for step in steps}
    return float(_choice(st.select_slider, label, key, values, f"{default:g}", **more))


def text_box(label: str, key: str, hint: str) -> str:
    value = st.query_params.get(key, "")
    _bound(st.text_input, key, value, label, placeholder=hint)
    return value


def whole_number(label: str, key: str, value: int, most: int) -> None:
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
