"""How a training run tells a terminal or a page what it is doing."""

from typing import Any

from canviz.runs.manifest import Provenance

Record = dict[str, Any]
"""One row of a run's training table."""


class Watcher:
    """Ignores everything. Subclasses show what they need."""

    def progress(self, task: str, done: float) -> None:
        """`done` runs from 0 to 1 for each task."""

    def loaded(self, source: Provenance, test_cases: int) -> None:
        """The files have become cases."""

    def note(self, text: str) -> None:
        """Something that the user should know: work was resumed, or a model failed."""

    def step(self, model: str, done: float, record: Record | None) -> None:
        """A model has taken a step. `record` holds its readings, if any were taken."""
        self.progress(f"Training {model}", done)
