"""A ranker as one ONNX file, checked against torch, and the description of how to call it."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.data.schema import PADDING, RESERVED_CODES, TAG_SEPARATOR, UNKNOWN
from canviz.data.splits import sample
from canviz.nn.loaded import LoadedRanker
from canviz.serving.padded import AGE, Input, model_inputs, padded_arrays
from canviz.serving.tracing import onnx_bytes

TOLERANCE = 1e-4
CHECKED_CASES = 512


@dataclass(frozen=True)
class Exported:
    """An ONNX file, and the inputs that it takes."""

    content: bytes
    inputs: list[Input]

    def runner(self) -> Callable[[dict[str, Array]], Array]:
        """A function from inputs to logits: `content` in onnxruntime, on torch's thread count."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])
        return lambda arrays: np.asarray(session.run(["logit"], arrays)[0])


def export(model: LoadedRanker, data: Dataset, negatives_kept: float = 1.0) -> Exported:
    """`model` as ONNX, for cases like `data`'s, with `score` corrected for `negatives_kept`."""
    inputs = model_inputs(model.ranker, data.schema)
    # No axis of the example may be 1, or it would be fixed at that.
    example = padded_arrays(inputs, data.batch(np.arange(3) % len(data.cases)))
    return Exported(onnx_bytes(model, data.schema, example, math.log(negatives_kept)), inputs)


def largest_error(exported: Exported, model: LoadedRanker, data: Dataset) -> tuple[float, int]:
    """In the logit, and over how many cases: as they are, with histories emptied, and alone."""
    rows = sample(np.arange(len(data.cases)), CHECKED_CASES, seed=0)
    random, sequences = np.random.default_rng(0), len(data.schema.sequences)
    batches: list[Batch] = [batch for _, batch in data.batches(rows)]
    for few, share in ((rows[:32], 0.5), (rows[:8], 1), (rows[:1], 1), (rows[:1], 0)):
        delay = random.choice([0.0, 60, 86_400], len(few))
        batches.append(data.batch(few, random.random((len(few), sequences)) < share, delay))
    run = exported.runner()
    errors = [np.abs(run(padded_arrays(exported.inputs, b)) - model.score(b)) for b in batches]
    return float(np.nan_to_num(np.concatenate(errors), nan=np.inf).max()), sum(map(len, batches))


def description(exported: Exported, data: Dataset) -> dict[str, Any]:
    """How to call the `exported` file on cases like `data`'s, as JSON."""
    schema = data.schema
    return {
        "onnx_sha256": hashlib.sha256(exported.content).hexdigest(),
        "inputs": [
            {"name": spec.name, "dtype": spec.dtype, "shape": spec.axes} | _meaning(spec, data)
            for spec in exported.inputs
        ],
        "outputs": {
            "logit": "[batch]",
            "score": "[batch]: its sigmoid, corrected for any down-sampling of negatives",
        },
        "codes": {
            "padding": PADDING,
            "unknown": UNKNOWN,
            "first_value": RESERVED_CODES,
            "rule": "A value's code is its index in the vocabulary, plus first_value.",
        },
        "histories": {
            "limits": {sequence.name: sequence.limit for sequence in schema.sequences},
            "rule": "The newest behaviours up to the limit, in any order. Pad every history input "
            "with 0, to a length of at least 1.",
            "leave_out_the_candidate": schema.drop_repeats,
        },
        "vocabulary": {name: known.tolist() for name, known in data.vocabulary.values.items()},
    }


def _meaning(spec: Input, data: Dataset) -> dict[str, Any]:
    where = {} if spec.sequence is None else {"history": data.schema.sequences[spec.sequence].name}
    if spec.name == AGE:
        return {"holds": "Seconds by which the histories are out of date"}
    if spec.field is None:
        return where | {
            "holds": "Timestamps back from the newest, which is 0. Equal times share one."
        }
    holds = {
        "category": "The value's code",
        "tags": f"The codes of the tags that {TAG_SEPARATOR} separates, then 0s",
        "number": "(sign(x) log(1 + |x|) - mean) / scale, clipped to 6 either way; 0 if missing",
    }[spec.field.kind]
    scaling = (
        {"mean": spec.field.mean, "scale": spec.field.scale} if spec.dtype == "float32" else {}
    )
    return where | {"field": spec.field.name, "holds": holds} | scaling
