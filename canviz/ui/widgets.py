"""What pages are built from. Users' text goes through these, as Streamlit's own read Markdown.

A control shows the value of its `key` in the address, and holds no state of its own."""

import base64
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Literal

import plotly.graph_objects as go
import streamlit as st

from canviz.errors import InputError
from canviz.progress import Progress
from canviz.report.html import control, part
from canviz.report.panel import Chart, Columns, Html, Panel, Recipe, address
from canviz.ui import url

NOTHING = "(none)"  # in the address, where an empty value would mean the default
_LONG = 8_000  # characters of HTML
Width = int | Literal["stretch", "content"]

_MARKUP = st.components.v2.component(
    "canviz_markup", js=(files("canviz.ui") / "markup.js").read_text("utf-8"), isolate_styles=False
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


@contextmanager
def errors(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Show an InputError in place of the rest of the block, and go on with the page."""
    try:
        yield
    except InputError as problem:
        error(reword(str(problem)))


def show(panel: Panel) -> None:
    """Draw a panel."""
    for block in panel.blocks:
        match block:
            case Html(markup, key) if key and len(markup) > _LONG:
                _MARKUP(data={"html": str(markup)}, key=key)
            case Html(markup):
                st.html(markup)
            case Chart(figure, key, target):
                chart(figure, key, target)
            case Recipe(toml):
                st.code(toml, "toml")
            case Columns(panels, widths, gap):
                for column, inner in zip(st.columns(widths, gap=gap), panels, strict=True):
                    with column:
                        show(inner)


def replaceable(panel: Panel) -> Callable[[Panel], None]:
    """Draw a panel that is all HTML. Returns a function that draws another in its place."""

    def markup(panel: Panel) -> str:
        return "".join(block.markup for block in panel.blocks if isinstance(block, Html))

    def replace(other: Panel) -> None:
        place.html(markup(other))

    place = st.html(markup(panel))
    return replace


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
    if target:
        carried = [row for t in figure.data if t.customdata is not None for row in t.customdata]
        links = {str(number): target(number) for number in (int(row[0]) for row in carried)}
        figure.update_layout(meta={"links": links})
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def button(words: str, link: str) -> None:
    """A link that looks like a button."""
    st.html(control("button", words, link), width="content")


def select(
    label: str,
    key: str,
    options: Mapping[str, str],
    default: str | None = None,
    width: Width = "stretch",
    link: str = "?",
    labelled: bool = True,
) -> str:
    """A drop-down. `options` maps values to words, the default first. A change also follows
    `link`, which may clear the keys that depend on this one."""
    value = _chosen(key, list(options), default)
    drop_down(label, key, options, value, width, link, labelled)
    return value


def drop_down(
    label: str,
    key: str,
    options: Mapping[str, str],
    value: str,
    width: Width = "stretch",
    link: str = "?",
    labelled: bool = True,
) -> None:
    """The same, showing a `value` that the caller has worked out from the address."""
    st.html(control("select", label, key, link, options, value, labelled), width=width)


def menu(label: str, key: str, options: Mapping[str, str], width: Width = "stretch") -> str:
    """The same with its label hidden."""
    return select(label, key, options, width=width, labelled=False)


def switch(label: str, key: str, options: Mapping[str, str], clears: Sequence[str] = ()) -> str:
    """The same as a row of buttons, which also `clears` some keys."""
    value, cleared = _chosen(key, list(options), None), dict.fromkeys(clears)
    entries = [(words, address(**cleared, **{key: v}), v == value) for v, words in options.items()]
    st.html(control("switch", label, entries), width="content")
    return value


def several(
    label: str, key: str, options: Sequence[str], chosen: Sequence[str], width: Width = "stretch"
) -> None:
    """A choice of any number of `options`. Read it with `listed`."""
    chips = [
        (name, address(**{key: [other for other in chosen if other != name] or NOTHING}))
        for name in chosen
    ]
    others = [name for name in options if name not in chosen]
    st.html(control("several", label, key, address(**{key: chosen}), chips, others), width=width)


def listed(key: str) -> list[str] | None:
    """What `several` put under `key`, or None if it was never touched."""
    values = st.query_params.get_all(key)
    return [value for value in values if value != NOTHING] if values else None


def slider(label: str, key: str, steps: Sequence[float], default: float) -> float:
    """A slider over these steps."""
    values = [f"{step:g}" for step in steps]
    value = _chosen(key, values, f"{default:g}")
    st.html(control("slider", label, key, values, value))
    return float(value)


def text_box(
    label: str,
    key: str,
    hint: str = "",
    default: str = "",
    width: Width = "stretch",
    link: str = "?",
    suggestions: Sequence[str] = (),
) -> str:
    """A line of text. `link` is as in `select`."""
    value = st.query_params.get(key) or default
    st.html(control("box", label, key, link, value, hint, suggestions), width=width)
    return value


def number(
    label: str, key: str, default: float | None = None, hint: str = "", width: Width = 160
) -> float | None:
    """A box for a number. Raises InputError, with the box drawn, if it holds anything else."""
    text = st.query_params.get(key) or ("" if default is None else f"{default:.12g}")
    st.html(control("box", label, key, "?", text, hint, numeric=True), width=width)
    try:
        if not text or math.isfinite(float(text)):
            return float(text) if text else None
    except ValueError:
        pass
    raise InputError(f"“{label}” takes a number, not {text[:40]!r}.")


def _chosen(key: str, values: list[str], default: str | None) -> str:
    return url.choice(key, lambda given: values[values.index(given)], default or values[0])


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


def unless_superseded(task: str, done: float) -> None:
    """Progress that shows nothing, and ends the page if its viewer has asked for another."""
    st.session_state.get(task)  # Streamlit looks for a newer request whenever its state is read
