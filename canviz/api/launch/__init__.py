"""What each serving shortcut costs one model."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from canviz.api.launch import embeddings, exporting, histories, numerics, speed
from canviz.api.launch.subject import Subject
from canviz.api.result import Result
from canviz.errors import InputError
from canviz.runs.writer import check_output, write_whole


@dataclass(frozen=True)
class Check:
    title: str
    question: str
    measure: Callable[[Subject], Result]
    obstacle: Callable[[Subject], str | None]  # why it does not apply, if it does not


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
        Subject.lacks_rescoring,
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
        return [name for name in CHECKS if not self.obstacle(name)]

    def obstacle(self, name: str) -> str | None:
        if name not in CHECKS:
            raise InputError(f"There is no check {name!r}. Choose from: {', '.join(CHECKS)}.")
        return CHECKS[name].obstacle(self.subject)

    def check(self, name: str) -> Result:
        if reason := self.obstacle(name):
            raise InputError(reason)
        return self.subject.space.results.get(
            self._key(name), lambda: CHECKS[name].measure(self.subject)
        )

    def finished(self, name: str) -> Result | None:
        """The check's result, if someone has run it."""
        result: Result | None = self.subject.space.results.peek(self._key(name))
        return result

    def files(self) -> tuple[bytes, bytes]:
        """The ONNX file, once it has passed its check, and its description in JSON."""
        self.check("export")
        content, description = exporting.files(self.subject)
        return content, json.dumps(description, indent=1, ensure_ascii=False).encode()

    def export(self, out: str | PathLike[str], overwrite: bool = False) -> Result:
        """Write the ONNX file, and beside it a .inputs.json with its inputs and vocabulary."""
        paths = Path(out), Path(out).with_suffix(".inputs.json")
        for path, signature in zip(paths, ("\x12\x06canviz", '"onnx_sha256"'), strict=True):
            check_output(path, overwrite, signature)
        for path, content in zip(paths, self.files(), strict=True):
            write_whole(path, content)
        return self.check("export")

    def _key(self, name: str) -> Hashable:
        return Check, name, self.subject.name
