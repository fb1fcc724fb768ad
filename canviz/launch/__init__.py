"""What each serving shortcut costs one model."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from canviz.errors import InputError
from canviz.launch import embeddings, exporting, histories, numerics, speed
from canviz.launch.subject import Subject
from canviz.report.result import Result
from canviz.runs.writer import check_output
from canviz.serving.file_pair import write_pair


@dataclass(frozen=True)
class Check:
    title: str
    question: str
    measure: Callable[[Subject], Result]
    obstacle: Callable[[Subject], str | None]  # why it cannot be run, if it cannot


@dataclass(frozen=True)
class Outcome:
    """What came of one check: its result, or why it was skipped, or how it failed."""

    sentence: str
    result: Result | None = None
    error: Exception | None = None

    def __repr__(self) -> str:
        return self.sentence

    def to_dict(self) -> dict[str, Any]:
        """The result's own keys, or else `does_not_apply` or `failed` with the reason."""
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
    subject: Subject

    def __repr__(self) -> str:
        return f"<launch checks for {self.subject.name}: {', '.join(self.available())}>"

    def available(self) -> list[str]:
        """The names of the checks that apply to this model, and whose packages are installed."""
        return [name for name in CHECKS if not self.obstacle(name)]

    def obstacle(self, name: str) -> str | None:
        """Why the check called `name` cannot be run, or None if it can."""
        if name not in CHECKS:
            raise InputError(f"There is no check {name!r}. Choose from: {', '.join(CHECKS)}.")
        return CHECKS[name].obstacle(self.subject)

    def check(self, name: str) -> Result:
        """The result of the check called `name`. Raises InputError if it cannot be run."""
        if reason := self.obstacle(name):
            raise InputError(reason)
        return self.subject.space.results.get(
            self._key(name), lambda: CHECKS[name].measure(self.subject)
        )

    def attempt(self, name: str) -> Outcome:
        """The same as `check`, but an obstacle or a failure is returned instead of raised."""
        if reason := self.obstacle(name):
            return Outcome(reason)
        try:
            result = self.check(name)
        except InputError as error:
            return Outcome(str(error), error=error)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            return Outcome(f"The check failed: {type(error).__name__}: {cause}", error=error)
        return Outcome(result.sentence, result)

    def check_all(self, names: Iterable[str] = CHECKS) -> dict[str, Outcome]:
        """Each check's outcome, by name. One that is skipped or fails does not stop the others."""
        return {name: self.attempt(name) for name in names}

    def finished(self, name: str) -> Result | None:
        """The check's result, if someone has run it."""
        result: Result | None = self.subject.space.results.peek(self._key(name))
        return result

    def files(self) -> tuple[bytes, bytes]:
        """The ONNX file, once it has passed its check, and its description in JSON."""
        self.check("export")
        own = exporting.checked(self.subject)
        return own.exported.content, own.description

    def export(self, out: str | PathLike[str], overwrite: bool = False) -> Result:
        """Write the ONNX file to `out`, and beside it a .inputs.json with its inputs and
        vocabulary. Only an earlier export is replaced, unless `overwrite`. Returns the check."""
        model = Path(out).expanduser()
        check_output(model, overwrite, "\x12\x06canviz")
        description = model.with_suffix(".inputs.json")
        check_output(description, overwrite, '"onnx_sha256"')
        write_pair(model, description, self.files())
        return self.check("export")

    def _key(self, name: str) -> Hashable:
        return Check, name, self.subject.name
