"""The export check."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from canviz.api.launch.subject import Subject
from canviz.api.result import Result
from canviz.errors import InputError
from canviz.report.wording import count

if TYPE_CHECKING:
    from canviz.serving.export import Exported


def obstacle(subject: Subject) -> str | None:
    stepwise = (
        f"{subject.label} cannot be exported: it steps through each history, in a loop that "
        "depends on the data."
    )
    return subject.lacks_layers() or (
        None if subject.space.anatomy(subject.name).quick else stepwise
    )


def exported(subject: Subject, one_user: bool = False) -> "Exported":
    from canviz.serving.export import export

    space = subject.space
    subject.progress("Exporting", 0.1 + 0.4 * one_user)
    make = partial(export, subject.ranker, space.data, space.about.source.negatives_kept, one_user)
    return space.large_results.get(("onnx", subject.name, one_user), make)


def files(subject: Subject) -> tuple[bytes, dict[str, Any]]:
    from canviz.serving.export import description

    own = exported(subject)
    return own.content, {"model": subject.name} | description(own, subject.space.data)


def export(subject: Subject) -> Result:
    from canviz.serving.export import TOLERANCE, largest_error

    own = exported(subject)
    subject.progress("Checking against torch", 0.8)
    error, cases = largest_error(own, subject.ranker, subject.space.data)
    if error > TOLERANCE:
        raise InputError(
            f"{subject.label} was not exported: onnxruntime differs from torch by {error:.2g} in a "
            f"logit, and the limit is {TOLERANCE:g}."
        )
    inputs = pd.DataFrame(
        {"input": i.name, "type": i.dtype, "shape": ", ".join(map(str, i.axes))} for i in own.inputs
    )
    return Result(
        f"{subject.label} exports to {len(own.content) / 1e6:.1f} MB of ONNX, whose logits are "
        f"within {error:.1e} of torch's.",
        inputs,
        None,
        f"Checked in onnxruntime on {count(cases, 'case')}, with empty histories and a batch of "
        f"one among them. The limit is {TOLERANCE:g}. Batch size and history length are dynamic.",
    )
