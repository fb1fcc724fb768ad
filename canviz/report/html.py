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
    return Markup(re.sub("“([^“”]*)”", r"<b>\1</b>", str(escape(text))))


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
    "score": wording.score_text,
    "signed": wording.signed,
}


def render(template: str, **values: Any) -> Markup:
    """A template, filled with these values."""
    return Markup(_ENVIRONMENT.get_template(f"{template}.html").render(values))


def part(macro: str, *arguments: Any, **named: Any) -> Markup:
    """One of the small pieces in parts.html."""
    html: Markup = _macro("parts", macro)(*arguments, **named)
    return html


def control(macro: str, *arguments: Any, **named: Any) -> Markup:
    """One of the app's controls, in controls.html."""
    html: Markup = _macro("controls", macro)(*arguments, **named)
    return html


def _macro(template: str, name: str) -> Any:
    return getattr(_ENVIRONMENT.get_template(f"{template}.html").module, name)


@cache
def stylesheet() -> Markup:
    """The CSS that every template relies on."""
    return Markup((files("canviz.report") / "templates" / "style.css").read_text("utf-8"))
