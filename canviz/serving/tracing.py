"""Run torch's ONNX exporter where it can disturb nobody.

While it traces, it swaps the module's weights for fakes, patches `nn.Module` and sets flags for the
whole process. So it gets a copy of the model and, beside other threads, a process of its own.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import safetensors.numpy
import torch

from canviz.arrays import Array
from canviz.data.schema import Schema
from canviz.errors import InputError
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.serving.padded import PaddedRanker, model_inputs

PRODUCER = "canviz"
_EXAMPLE = "example:"  # sets the example's arrays apart from the weights


def onnx_bytes(
    model: LoadedRanker, schema: Schema, example: dict[str, Array], shift: float
) -> bytes:
    """The content of `model`'s ONNX file, traced on `example`, with `shift` added to the logit
    that `score` is made from. The model is only read."""
    if _alone():
        return _trace(model.copy(), schema, example, shift)
    settings = {
        "schema": schema.model_dump(mode="json"),
        "options": model.ranker.options.model_dump(mode="json"),
        "shift": shift,
    }
    arrays = model.weights | {_EXAMPLE + name: array for name, array in example.items()}
    # -P: nothing is imported from the working folder, where users' files are.
    finished = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(settings).encode() + b"\n" + safetensors.numpy.save(arrays),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(_import_paths())},
        check=False,
    )
    if finished.returncode:
        stopped = f"it stopped with status {finished.returncode}"
        last_words = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_words if finished.returncode > 0 and last_words else stopped
        raise InputError(f"torch's ONNX exporter failed: {cause}")
    return finished.stdout


def _alone() -> bool:
    """With no other thread now, none can start before the export ends."""
    return threading.active_count() == 1


def _import_paths() -> list[str]:
    return list(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))


def _trace(model: LoadedRanker, schema: Schema, example: dict[str, Array], shift: float) -> bytes:
    inputs = model_inputs(model.ranker, schema)
    module = PaddedRanker(model.ranker, inputs, shift).eval()
    shapes = [{n: axis for n, axis in enumerate(i.axes) if isinstance(axis, str)} for i in inputs]
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(torch.tensor(example[name]) for name in module.names),
            input_names=module.names,
            output_names=["logit", "score"],
            dynamic_shapes=(tuple(shapes),),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    proto.producer_name = PRODUCER
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return bytes(proto.SerializeToString())


def _answer_parent() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not join the file
        settings = json.loads(sys.stdin.buffer.readline())
        arrays = safetensors.numpy.load(sys.stdin.buffer.read())
        names = [name for name in arrays if name.startswith(_EXAMPLE)]
        example = {name.removeprefix(_EXAMPLE): arrays.pop(name) for name in names}
        schema = Schema.model_validate(settings["schema"])
        options = model_options(settings["options"])
        model = LoadedRanker.from_weights(schema, options, arrays)
        answer.write(_trace(model, schema, example, settings["shift"]))


if __name__ == "__main__":
    _answer_parent()
