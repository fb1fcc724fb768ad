"""Naming each call of torch in a user's `forward`, so that a later pass can find it again."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from torch import Tensor

_SAME_AS = {
    "imul": "mul",
    "rmul": "mul",
    "multiply": "mul",
    "iadd": "add",
    "radd": "add",
    "isub": "sub",
    "subtract": "sub",
    "idiv": "div",
    "itruediv": "div",
    "truediv": "div",
    "divide": "div",
    "true_divide": "div",
    "rtruediv": "rdiv",
    "concat": "cat",
    "concatenate": "cat",
    "clip": "clamp",
    "special_expit": "sigmoid",
}
# Frames between the user's line and a mode: torch's dispatch, and our other modes.
_PASSED_OVER = (
    "torch/overrides.py",
    "torch/_tensor.py",
    "torch/functional.py",
    "torch/nn/functional.py",
    "canviz/adapters/fused.py",
)


class Place(NamedTuple):
    """Which call of a pass."""

    op: str
    module: str  # the innermost submodule that is running
    code: CodeType | None
    instruction: int
    turn: int  # from 1, among the calls that are alike in all the rest


class Places:
    """Gives each call of one pass its place. `modules` has the submodules' names, by their id."""

    def __init__(self, modules: Mapping[int, str]) -> None:
        self._modules, self._turns = modules, Counter[object]()

    def next(self, op: str) -> Place:
        """The place of the call of `op` that a mode is handling now."""
        frame: FrameType | None = sys._getframe(1)
        line, module = None, ""
        while frame is not None:
            if line is not None or not _is_dispatch(frame.f_code):
                line = line or (frame.f_code, frame.f_lasti)
                is_method = frame.f_code.co_varnames[:1] == ("self",)
                if is_method and id(frame.f_locals.get("self")) in self._modules:
                    module = self._modules[id(frame.f_locals["self"])]
                    break
            frame = frame.f_back
        return self.of(op, module, *line or (None, 0))

    def of(self, op: str, module: str, code: CodeType | None = None, instruction: int = 0) -> Place:
        """The place of the next such call."""
        where = op, module, code, instruction
        self._turns[where] += 1
        return Place(*where, self._turns[where])


@cache
def _is_dispatch(code: CodeType) -> bool:
    path = code.co_filename.replace("\\", "/")
    return path.endswith(_PASSED_OVER) or code.co_name == "__torch_function__"


def op_name(func: Callable[..., Any]) -> str:
    """One name for a function, its method, its operator and its in-place form."""
    return _plain(getattr(func, "__name__", ""))


@cache
def _plain(name: str) -> str:
    name = name.partition(".")[0].strip("_")  # an exported program calls `sigmoid.default`
    return _SAME_AS.get(name, name)


def tensors_in(nested: Any) -> Iterator[Tensor]:
    """The tensors in nested lists, tuples and dicts, in order."""
    for entry in nested.values() if isinstance(nested, dict) else nested:
        if isinstance(entry, Tensor):
            yield entry
        elif isinstance(entry, list | tuple | dict):
            yield from tensors_in(entry)
