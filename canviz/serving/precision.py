"""A model in 16-bit floats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from canviz.capabilities import Site
from canviz.data.batch import Batch
from canviz.model import UNCHANGED, Interventions, Model, Trace
from canviz.nn.loaded import LoadedRanker

FORMATS = {"FP16": torch.float16, "BF16": torch.bfloat16}


class Rounded(Model):
    """Every weight, and the result of every operation, is rounded to the format. Sums within one
    operation stay 32-bit, as on a GPU. Most CPUs would take minutes in the real format."""

    def __init__(self, model: LoadedRanker, name: str) -> None:
        self.capabilities, self._dtype, self._model = (
            model.capabilities,
            FORMATS[name],
            model.copy(),
        )
        self._model.ranker.to(self._dtype).float()

    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        with _Rounding(self._dtype):
            return self._model.trace(batch, edit, also)


@dataclass(eq=False)
class _Rounding(TorchFunctionMode):
    dtype: torch.dtype

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.dtype == torch.float32:
            in_place = getattr(func, "__name__", "").endswith("_") and args and result is args[0]
            memory = result.untyped_storage().data_ptr()
            viewed = (
                args
                and isinstance(args[0], Tensor)
                and args[0].untyped_storage().data_ptr() == memory
            )
            if in_place:
                return result.copy_(result.to(self.dtype))
            if not viewed:
                return result.to(self.dtype).float()
        return result
