"""From an aggregate to its cases."""

from collections.abc import Iterable

from markupsafe import Markup

from canviz.report.html import part
from canviz.report.wording import shortened
from canviz.ui import url, viewer, widgets


def open_case(number: int) -> None:
    url.follow(url.address("case", case=number))


def case_list(
    numbers: Iterable[int],
    key: str,
    title: str = "Case",
    values: tuple[str, Iterable[float]] | None = None,
) -> None:
    """Links to cases, with an optional titled column of numbers. Padding of -1 is left out."""
    explorer = viewer.explorer()
    cases = explorer.data.cases
    rows: list[list[str | Markup]] = [
        [
            part(
                "link",
                f"{number}: {shortened(explorer.item_names[cases.item[number]], 48)}",
                url.address("case", case=int(number)),
            )
        ]
        for number in numbers
        if number >= 0
    ]
    for row, value in zip(rows, values[1] if values else (), strict=False):
        row.append(f"{value:.2f}")
    header = [title, values[0]] if values else [title]
    widgets.linked(part("table", header, rows or [["None"]]), key)
