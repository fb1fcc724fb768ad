"""HTML fragments from templates. Every value is escaped, so users' text stays text."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from canviz.report import wording


def emphasise(text: str) -> Markup:
    """Set quoted names in bold."""
    return Markup(re.sub("“([^“”]*)”", r"<b>\1</b>", str(escape(text))))  # noqa: S704


_ENVIRONMENT = Environment(
    loader=PackageLoader("canviz.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {
    "emphasise": emphasise,
    "label": wording.model_label,
    "ordinal": wording.ordinal,
    "signed": wording.signed,
}


def render(template: str, **values: Any) -> Markup:
    return Markup(_ENVIRONMENT.get_template(f"{template}.html").render(values))  # noqa: S704


def part(macro: str, *arguments: Any, **named: Any) -> Markup:
    """One of the small pieces in parts.html."""
    return Markup(
        getattr(_ENVIRONMENT.get_template("parts.html").module, macro)(*arguments, **named)
    )  # noqa: S704


@cache
def stylesheet() -> Markup:
    return Markup((files("canviz.report") / "templates" / "style.css").read_text("utf-8"))  # noqa: S704
