"""A viewer's whole state is the address. Pages read it here, and only router.js changes it."""

import uuid
from collections.abc import Callable
from importlib.resources import files

import streamlit as st

from canviz.errors import InputError
from canviz.report.html import part
from canviz.report.wording import shortened

STICKY = ("run", "model", "against", "output", "view")  # these follow a viewer from page to page
_ARRIVAL = "address on arrival"
_ORDER = "link to follow"
_ROUTER = st.components.v2.component(
    "canviz_router", js=(files("canviz.ui") / "router.js").read_text("utf-8"), isolate_styles=False
)


def route() -> None:
    """Make the page's links and controls work, and pass on any link given to `follow`."""
    _ROUTER(data={"sticky": STICKY, "order": st.session_state.get(_ORDER)}, key="router")
    st.session_state["notices"] = set()


def follow(link: str) -> None:
    """Send the browser to an `address`. For callbacks, which run before the page is drawn."""
    st.session_state[_ORDER] = {"id": uuid.uuid4().hex, "link": link}


def read[T](key: str, parse: Callable[[str], T], default: T) -> T:
    """A parameter's value. A bad one is reported and ignored, so the page is never blank."""
    return _read(key, parse, default, report=True)


def choice[T](key: str, parse: Callable[[str], T], default: T) -> T:
    """The same for a choice that the viewer's other choices may rule out, as a change of model
    does a gate. It is reported only while the address is the one that the viewer came by."""
    now = st.query_params.to_dict()
    return _read(key, parse, default, report=st.session_state.setdefault(_ARRIVAL, now) == now)


def _read[T](key: str, parse: Callable[[str], T], default: T, report: bool) -> T:
    if not (text := st.query_params.get(key)):
        return default
    try:
        return parse(text)
    except (InputError, ValueError, LookupError, OverflowError) as error:
        reason = f" {shortened(str(error), 300)}" if isinstance(error, InputError) else ""
        message = f"The link's {key}={shortened(text, 60)} cannot be used, and is ignored.{reason}"
        said = st.session_state.setdefault("notices", set())
        if report and message not in said:
            said.add(message)
            st.html(part("text", message, "cv-notice"))
        return default
