"""A part of a page, as a value. The app draws it, and so does a notebook."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlencode

import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup

from canviz.report.html import part, stylesheet

LINK = re.compile(r'(<a [^>]*?)href="([^"]*)"')  # users' text is escaped, so it never matches
Gap = Literal["small", "medium", "large"]
Parameter = str | int | float | Sequence[str] | None


def address(page: str = "", /, **parameters: Parameter) -> str:
    """A link to a page of the app or, with none, to the same page with these parameters changed.

    None, or an empty list, clears a parameter, and a key that ends in "+" adds to a list of
    numbers. The browser adds the viewer's other choices."""
    given = {
        key: "" if value is None or value == [] else value for key, value in parameters.items()
    }
    return f"{page}?{urlencode(given, doseq=True, safe=',:')}"


def link(words: str, page: str = "", /, **parameters: Parameter) -> Markup:
    """A link with these words to an `address`."""
    return part("link", words, address(page, **parameters))


@dataclass(frozen=True)
class Html:
    """A piece of HTML from our templates."""

    markup: Markup
    key: str = ""  # names a block that holds links
    cells: tuple[Sequence[str], Sequence[Sequence[str]]] | None = None  # a table's header and rows


@dataclass(frozen=True)
class Chart:
    """A figure, under a name that is unique on its page."""

    figure: go.Figure
    key: str
    target: Callable[[int], str] | None  # the address for the number that a clicked mark carries


@dataclass(frozen=True)
class Recipe:
    """Lines to paste into a recipe."""

    toml: str


@dataclass(frozen=True)
class Columns:
    """Panels side by side."""

    panels: list[Panel]
    widths: Sequence[int]
    gap: Gap


Block = Html | Chart | Recipe | Columns


@dataclass(frozen=True, repr=False)
class Panel:
    """Sentences, tables and figures, in the order in which a page shows them."""

    blocks: Sequence[Block]

    def __repr__(self) -> str:
        return self.text()

    def text(self) -> str:
        """Return all of its words, with a line for each block."""
        return "\n".join(b.markup.striptags() for b in self._leaves() if isinstance(b, Html))

    def figures(self) -> Mapping[str, go.Figure]:
        """Return its figures, by name."""
        return {b.key: b.figure for b in self._leaves() if isinstance(b, Chart)}

    def tables(self) -> list[pd.DataFrame]:
        """Return its tables, with each cell as the page spells it."""
        found = [b.cells for b in self._leaves() if isinstance(b, Html) and b.cells]
        return [
            pd.DataFrame([list(map(_plain, row)) for row in rows], columns=header)
            for header, rows in found
        ]

    def _leaves(self) -> Iterator[Html | Chart | Recipe]:
        for block in self.blocks:
            if isinstance(block, Columns):
                for panel in block.panels:
                    yield from panel._leaves()
            else:
                yield block

    def _ipython_display_(self) -> None:
        from IPython.display import HTML, Pretty, display

        display(HTML(f"<style>{stylesheet()}</style>"))
        for block in self._leaves():
            if isinstance(block, Html):
                display(HTML(LINK.sub(r"\1", block.markup)))
            else:
                display(block.figure if isinstance(block, Chart) else Pretty(block.toml))


class Writer:
    """Builds a panel from top to bottom."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self.panel = Panel(self._blocks)

    def html(self, markup: Markup, key: str = "") -> Self:
        """Add markup, perhaps named by a `key`."""
        self._blocks.append(Html(markup, key))
        return self

    def answer(self, *sentences: str | None) -> Self:
        """Add the page's opening sentences. Empty ones are left out."""
        return self.html(part("answer", filter(None, sentences)))

    def text(self, words: str) -> Self:
        """Add a paragraph."""
        return self.html(part("text", words))

    def caption(self, words: str) -> Self:
        """Add a muted paragraph."""
        return self.html(part("text", words, "cv-muted"))

    def notice(self, words: str) -> Self:
        """Add a warning."""
        return self.html(part("text", words, "cv-notice"))

    def section(self, title: str, explanation: str = "") -> Self:
        """Add a heading."""
        return self.html(part("section", title, explanation))

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], key: str = "", **style: object
    ) -> Self:
        """Add a table, perhaps named by a `key`."""
        self._blocks.append(Html(part("table", header, rows, **style), key, (header, rows)))
        return self

    def chart(
        self, figure: go.Figure, key: str, target: Callable[[int], str] | None = None
    ) -> Self:
        """Add a figure. `target` gives the address that a click on a mark leads to."""
        self._blocks.append(Chart(figure, key, target))
        return self

    def recipe(self, toml: str) -> Self:
        """Add lines of a recipe."""
        self._blocks.append(Recipe(toml))
        return self

    def columns(self, widths: int | Sequence[int], gap: Gap = "small") -> list[Writer]:
        """Add a row of columns, and return a writer for each."""
        widths = [1] * widths if isinstance(widths, int) else widths
        writers = [Writer() for _ in widths]
        self._blocks.append(Columns([writer.panel for writer in writers], widths, gap))
        return writers

    def unless(self, reason: str | None) -> bool:
        """Whether a part can be shown. If there is a reason why not, that takes its place."""
        if reason:
            self.text(reason)
        return not reason


def _plain(cell: str) -> str:
    return cell.striptags() if isinstance(cell, Markup) else cell
