"""The export check."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pandas as pd

from canviz.errors import InputError
from canviz.launch.subject import Subject
from canviz.report.result import Measurement
from canviz.report.wording import count

if TYPE_CHECKING:
    from canviz.serving.export import Exported

PACKAGES = ("onnx", "onnxscript", "onnxruntime")


@dataclass(frozen=True)
class Checked:
    """An export that agrees with torch. It is what is downloaded, written and timed."""

    exported: Exported
    description: bytes  # JSON
    error: float  # the largest, in a logit
    cases: int


def obstacle(subject: Subject) -> str | None:
    """Why the subject cannot be exported here, if it cannot."""
    if reason := subject.lacks_layers():
        return reason
    if not subject.space.capabilities(subject.name).exportable:
        return (
            f"{subject.label} cannot be exported: it steps through each history, in a loop that "
            "depends on the data."
        )
    if not all(map(_installed, PACKAGES)):
        return 'This needs the ONNX extra. In the canviz folder, run: pip install ".[onnx]"'
    return None


def checked(subject: Subject) -> Checked:
    """The subject's one export, made on the first request. InputError if it fails its check."""
    return subject.space.results.get((Checked, subject.name), lambda: _export_and_check(subject))


def export(subject: Subject) -> Measurement:
    """How closely the subject's ONNX file follows torch, and its inputs."""
    from canviz.serving.export import TOLERANCE

    tested = checked(subject)
    inputs = pd.DataFrame(
        {"input": i.name, "type": i.dtype, "shape": ", ".join(map(str, i.axes))}
        for i in tested.exported.inputs
    )
    return Measurement(
        f"{subject.label} exports to {len(tested.exported.content) / 1e6:.1f} MB of ONNX, whose "
        f"logits are within {tested.error:.1e} of torch's on {count(tested.cases, 'case')}.",
        inputs,
        None,
        "Checked in onnxruntime, with empty histories and a batch of one among the cases. The "
        f"limit is {TOLERANCE:g}. Batch size and history length are dynamic.",
    )


def _installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ImportError:
        return False


def _export_and_check(subject: Subject) -> Checked:
    from canviz.serving.export import TOLERANCE, description, export, largest_error

    data = subject.space.data
    subject.progress("Exporting", 0.1)
    exported = export(subject.ranker, data, subject.space.about.source.negatives_kept)
    error, cases = largest_error(exported, subject.ranker, data)
    if error > TOLERANCE:
        raise InputError(
            f"{subject.label} was not exported: onnxruntime differs from torch by {error:.2g} in a "
            f"logit, and the limit is {TOLERANCE:g}."
        )
    told = {"model": subject.name} | description(exported, data)
    return Checked(exported, json.dumps(told, indent=1, ensure_ascii=False).encode(), error, cases)
