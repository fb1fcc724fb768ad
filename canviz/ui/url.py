"""A viewer's choices live in the address, so that every view is a link."""

from collections.abc import Callable, Mapping
from urllib.parse import parse_qs, urlencode

import streamlit as st

from canviz.errors import InputError
from canviz.report.html import part
from canviz.report.panel import Parameter
from canviz.report.wording import shortened

STICKY = ("run", "model", "against", "view")  # these follow the viewer from page to page
_REMEMBERED = "sticky parameters"
_DESTINATION = "destination"


def restore_sticky() -> None:
    """Put back the choices that a change of page dropped from the address."""
    remembered = st.session_state.setdefault(_REMEMBERED, {})
    for key in STICKY:
        if key in st.query_params:
            remembered[key] = st.query_params[key]
        elif remembered.get(key):
            st.query_params[key] = remembered[key]


def update(**values: Parameter) -> None:
    """Set parameters. None removes one."""
    for key, value in values.items():
        if key in STICKY:
            st.session_state.setdefault(_REMEMBERED, {})[key] = value
    st.query_params.from_dict(_filled(current() | values))


def current() -> dict[str, Parameter]:
    """Every parameter of the address."""
    return {key: st.query_params.get_all(key) for key in st.query_params}


def read[T](key: str, parse: Callable[[str], T], default: T) -> T:
    """A parameter's value. A bad one is reported and dropped, so the page is never blank."""
    if key not in st.query_params:
        return default
    text = st.query_params[key]
    try:
        return parse(text)
    except (InputError, ValueError, LookupError, OverflowError) as error:
        reason = f" {shortened(str(error), 300)}" if isinstance(error, InputError) else ""
        message = f"The link's {key}={shortened(text, 60)} cannot be used, and is ignored.{reason}"
        st.html(part("text", message, "cv-notice"))
        update(**{key: None})
        return default


def address(page: str, /, **values: Parameter) -> str:
    """A relative link to another page or, with no page, to this one with these parameters."""
    sticky = {key: st.query_params.get(key) for key in STICKY}
    return f"{page}?{_query(sticky | values)}"


def resolver() -> Callable[[str], str]:
    """A function that adds this viewer's choices to a panel's link: all of them if it stays on
    this page, and else the sticky ones."""
    choices = current()
    sticky = {key: choices[key] for key in STICKY if key in choices}

    def resolve(link: str) -> str:
        page, _, query = link.partition("?")
        given = parse_qs(query, keep_blank_values=True)
        changes = {key: None if values == [""] else values for key, values in given.items()}
        return f"{page}?{_query((sticky if page else choices) | changes)}"

    return resolve


def follow(link: str) -> None:
    """Go to an `address`. For callbacks, which run before the page is drawn."""
    page, _, query = link.partition("?")
    if page:
        st.session_state[_DESTINATION] = page, parse_qs(query)
    else:
        st.query_params.from_dict(parse_qs(query))


def take_destination() -> tuple[str, dict[str, list[str]]] | None:
    """The page and parameters that a followed link asked for, once."""
    destination: tuple[str, dict[str, list[str]]] | None = st.session_state.pop(_DESTINATION, None)
    return destination


def _query(values: Mapping[str, Parameter]) -> str:
    return urlencode(_filled(values), doseq=True, safe=",:")


def _filled(values: Mapping[str, Parameter]) -> dict[str, list[str]]:
    lists = {
        key: [str(value)] if isinstance(value, str | int | float) else list(value or ())
        for key, value in values.items()
    }
    return {key: entries for key, entries in lists.items() if entries}
