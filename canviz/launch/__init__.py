"""What each serving shortcut costs one model."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from canviz.errors import InputError
from canviz.launch import embeddings, exporting, histories, numerics, speed
from canviz.launch.subject import Subject
from canviz.report.result import Measurement
from canviz.runs.writer import check_output
from canviz.serving.file_pair import write_pair


@dataclass(frozen=True)
class Check:
    """One serving shortcut, and how to measure it."""

    title: str
    question: str
    measure: Callable[[Subject], Measurement]
    obstacle: Callable[[Subject], str | None]  # why it cannot be run, if it cannot


@dataclass(frozen=True)
class Outcome:
    """What came of one check: its result, or why it was skipped, or how it failed."""

    sentence: str
    result: Measurement | None = None
    error: Exception | None = None

    def __repr__(self) -> str:
        return self.sentence

    def to_dict(self) -> dict[str, Any]:
        """Return the result's keys, or else "does_not_apply" or "failed" with the reason."""
        if self.result:
            return self.result.to_dict()
        return {"failed" if self.error else "does_not_apply": self.sentence}


CHECKS = {
    "export": Check(
        "Export", "Does it give the same scores as ONNX?", exporting.export, exporting.obstacle
    ),
    "precision": Check(
        "Precision", "What do FP16 and BF16 change?", numerics.precision, Subject.lacks_layers
    ),
    "latency": Check(
        "Latency in torch", "How long does a request take?", speed.in_torch, Subject.lacks_rescoring
    ),
    "onnx-latency": Check(
        "Latency in onnxruntime",
        "How long does a request take there?",
        speed.in_onnx,
        exporting.obstacle,
    ),
    "history": Check(
        "Shorter histories",
        "How much history does it need?",
        histories.shorter,
        histories.shorter_obstacle,
    ),
    "stale": Check(
        "Stale features",
        "What if the newest behaviours arrive late?",
        histories.stale,
        histories.stale_obstacle,
    ),
    "cache": Check(
        "Hot and cold embeddings",
        "How small can a cache of ids be?",
        embeddings.cache,
        embeddings.obstacle,
    ),
    "static": Check(
        "The static form",
        "Can a lookup table replace the attention?",
        numerics.static,
        numerics.static_obstacle,
    ),
}


@dataclass(frozen=True)
class Launch:
    """What each serving shortcut costs one model. A check is run when it is first asked for."""

    _subject: Subject

    def __repr__(self) -> str:
        return f"<launch checks for {self._subject.name}: {', '.join(self.available())}>"

    def available(self) -> list[str]:
        """Return the names of the checks that apply here, and whose packages are installed."""
        return [name for name in CHECKS if not self.obstacle(name)]

    def obstacle(self, name: str) -> str | None:
        """Return why the check called `name` cannot be run, or None if it can."""
        if name not in CHECKS:
            raise InputError(f"There is no check {name!r}. Choose from: {', '.join(CHECKS)}.")
        return CHECKS[name].obstacle(self._subject)

    def check(self, name: str) -> Measurement:
        """Return the result of the check called `name`. Raises InputError if it cannot be run."""
        if reason := self.obstacle(name):
            raise InputError(reason)
        return self._subject.space.results.get(
            self._key(name), lambda: CHECKS[name].measure(self._subject)
        )

    def attempt(self, name: str) -> Outcome:
        """Return the outcome of the check called `name`. An obstacle or a failure is not raised."""
        if reason := self.obstacle(name):
            return Outcome(reason)
        try:
            result = self.check(name)
        except InputError as error:
            return Outcome(str(error), error=error)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            return Outcome(f"The check failed: {type(error).__name__}: {cause}", error=error)
        return Outcome(result.verdict(), result)

    def check_all(self, names: Iterable[str] = CHECKS) -> dict[str, Outcome]:
        """Return the outcome of each check in `names`. One that fails does not stop the others."""
        return {name: self.attempt(name) for name in names}

    def finished(self, name: str) -> Measurement | None:
        """Return the result of the check called `name` if someone has run it, else None."""
        result: Measurement | None = self._subject.space.results.peek(self._key(name))
        return result

    def forget(self, name: str) -> None:
        """Drop the result of the check called `name`, to measure it again. Returns nothing."""
        self._subject.space.results.drop(self._key(name))

    def files(self) -> tuple[bytes, bytes]:
        """Return the ONNX file, once it has passed its check, and its description in JSON."""
        self.check("export")
        checked = exporting.checked(self._subject)
        return checked.exported.content, checked.description

    def export(self, out: str | PathLike[str], overwrite: bool = False) -> Measurement:
        """Write the ONNX file to `out`, and beside it a .inputs.json with its inputs and
        vocabulary. Only an earlier export is replaced, unless `overwrite`. Returns the check."""
        model = Path(out).expanduser()
        check_output(model, overwrite, "\x12\x06canviz")
        description = model.with_suffix(".inputs.json")
        check_output(description, overwrite, '"onnx_sha256"')
        write_pair(model, description, self.files())
        return self.check("export")

    def _key(self, name: str) -> Hashable:
        return Check, name, self._subject.name
