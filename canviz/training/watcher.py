"""How a training run tells a terminal or a page what it is doing."""

from typing import Any

from canviz.runs.manifest import Source

Record = dict[str, Any]
"""One row of a run's training table."""


class Watcher:
    """Ignores everything. Subclasses show what they need."""

    def progress(self, task: str, done: float) -> None:
        """`done` runs from 0 to 1 for each task."""

    def loaded(self, source: Source, test_cases: int) -> None:
        """The files have become cases."""

    def step(self, model: str, done: float, record: Record | None) -> None:
        self.progress(f"Training {model}", done)
