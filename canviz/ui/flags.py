"""Messages name the command line's flags. On a page, the same advice names its controls."""

import re

ROLE_LABELS = {"shown": "Items shown", "clicked": "Items clicked", "second_label": "Second label"}
_ROLE = r"(?:(?P<lead>[Ss]ettle it with|[Nn]ame [\w ]+? with|[Uu]se|[Pp]ass|with) )?"
_COLUMN = re.compile(
    _ROLE + r"--(?:(?P<side>item|user)-)?column (?P<role>\w+)="
    r"""(?:"(?P<spaced>[^"]*)"|(?P<plain>\S+?)(?=[.,;:)]*(?:\s|$)))"""
)
_PHRASES = {
    "Set --date-order day-first or --date-order month-first": "Choose the “Date order”",
    "Set --decimal comma or --decimal point": "Choose the “Decimal mark”",
    "Set --history-order to newest-first or oldest-first": "Choose the “Order of histories”",
    "Set --encoding": "Give the “Encoding”",
    "Set --sample-users": "Lower the “Share of users”",
    "--test goes with": "“Test rows” go with",
    "(--control)": "(under “Control arm”)",
    "Choose another --out, or pass --overwrite": "Choose another name",
    "training again with --overwrite trains": "“Train again” trains",
    "Use --device cpu": "Train it on the CPU, with the command canviz train",
}


def role_label(role: str) -> str:
    """What the control for a column's role is called."""
    return ROLE_LABELS.get(role, role.capitalize())


def as_controls(message: str) -> str:
    """The `message`, with each flag replaced by the control that does the same."""
    for flag, words in _PHRASES.items():
        message = message.replace(flag, words)
    return _COLUMN.sub(_role_control, message)


def _role_control(flag: re.Match[str]) -> str:
    box = f"“{role_label(flag['role'])}”"
    if flag["side"]:
        box = f"the {flag['side']} table's {box}"
    lead, column = flag["lead"] or "", flag["spaced"] or flag["plain"]
    if column == "NAME":
        return (
            f"{lead.removesuffix(' with')} under {box}"
            if " with" in lead
            else f"{lead} {box}".lstrip()
        )
    value = "none" if column == "none" else repr(column)
    if lead.lower() in ("use", "pass"):
        return f"{'Set' if lead[0].isupper() else 'set'} {box} to {value}"
    return f"{lead} {box} set to {value}".lstrip()
