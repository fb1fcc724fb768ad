"""What the views of many cases have in common."""

from collections.abc import Iterable
from dataclasses import dataclass

from canviz.analysis.summary import Summary
from canviz.capabilities import Capabilities
from canviz.progress import Progress
from canviz.report.panel import Writer, link
from canviz.report.result import Result
from canviz.report.wording import shortened
from canviz.workspace import Workspace


@dataclass(frozen=True, repr=False)
class ModelView(Result):
    """A view of one `model`, over the measured cases or the slice `where`."""

    _space: Workspace
    _progress: Progress
    model: str
    where: str | None = None

    @property
    def _capabilities(self) -> Capabilities:
        return self._space.capabilities(self.model)

    def _summary[S: Summary](self, kind: type[S]) -> S:
        return self._space.summary(kind, self.model, self.where, self._progress)


def write_cases(
    out: Writer,
    space: Workspace,
    numbers: Iterable[int],
    key: str,
    title: str = "Case",
    values: tuple[str, Iterable[float]] | None = None,
) -> None:
    """Links to cases, with an optional titled column of numbers. Padding of -1 is left out."""
    names, items = space.item_names, space.data.cases.item
    listed = [int(number) for number in numbers if number >= 0]
    among = ",".join(map(str, listed))
    rows: list[list[str]] = [
        [link(f"{n}: {shortened(names[items[n]], 48)}", "case", case=n, among=among)]
        for n in listed
    ]
    for row, value in zip(rows, values[1] if values else (), strict=False):
        row.append(f"{value:.2f}")
    out.table([title, values[0]] if values else [title], rows or [["None"]], key)
