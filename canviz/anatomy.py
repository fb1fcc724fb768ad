"""What a model has inside and what can be asked of it. Each view reads here whether it applies."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from canviz.arrays import Array

UNLABELLED = "embedding"  # the field of every gate, where a user has not said

Need = Literal[
    "attention", "gates", "heads", "fields", "rescoring", "layers", "second target", "co-action"
]


@dataclass(frozen=True)
class GateUnit:
    """Gates that are computed together: on each behaviour of one sequence, or on one field."""

    name: str
    fields: tuple[str, ...]  # what each dimension is part of
    sequence: int | None = None


@dataclass(frozen=True)
class Anatomy:
    kind: str
    description: str
    has_attention: bool = False  # over the history
    normalised: bool = True  # a sequence's weights come from a softmax
    attention_maps: tuple[str, ...] = ()  # where there are several; the attention is their mean
    gate_units: tuple[GateUnit, ...] = ()  # all of one width
    heads: int = 1
    gate_init: float | None = None
    attended_fields: tuple[str, ...] = ()  # fields that attend to one another
    co_action_fields: tuple[str, ...] = ()
    second_target: bool = False
    own: bool = True  # trained by canviz, so its embeddings and layers are within reach
    rescores: bool = True  # False for a recording
    quick: bool = True  # any subset of a history can be scored from one pass
    hiding: str = ""  # how a behaviour is hidden, where that may change more than itself
    inexact_ranks: str = ""  # why rivals cannot be scored exactly, in words that follow its name
    likely_gates: str = ""  # what a user who named none might name
    likely_attention: str = ""

    def lacks(self, *needs: Need) -> str | None:
        """Why the first unmet need is unmet, in words that follow the model's name."""
        reasons = {
            "attention": not self.has_attention
            and self._absent("attention", self.likely_attention),
            "gates": not self.has_gates and self._absent("gates", self.likely_gates),
            "heads": not self.has_heads and "has no heads: its gates are on fields",
            "fields": not self.attended_fields and "has no attention between fields",
            "rescoring": not self.rescores and "is a recording, so it cannot be asked again",
            "layers": not self.own and "was not trained by canviz, which cannot reach its layers",
            "co-action": not self.co_action_fields and "has no co-action unit",
            "second target": not self.second_target and "has one target",
        }
        if not self.has_gates:
            reasons["heads"] = self._absent("gates or heads", self.likely_gates)
        return next((str(reasons[need]) for need in needs if reasons[need]), None)

    @property
    def has_gates(self) -> bool:
        return bool(self.gate_units)

    @property
    def has_heads(self) -> bool:
        """Whether the gates are on behaviours, where a head can respond to one."""
        return self.has_gates and self.gate_units[0].sequence is not None

    @property
    def unit_names(self) -> list[str]:
        return [unit.name for unit in self.gate_units]

    @property
    def width(self) -> int:
        """Gates in a unit."""
        return len(self.gate_units[0].fields)

    @property
    def dimension_heads(self) -> Array:
        return np.arange(self.width) // (self.width // self.heads)

    @property
    def head_gates(self) -> Array:
        """[units x heads, gates of one head]. Gates are numbered through each unit in turn."""
        units = len(self.gate_units)
        return np.arange(units * self.width).reshape(units * self.heads, -1)

    def _absent(self, part: str, likely: str) -> str:
        if self.own:
            return f"has no {part}" + " over the history" * (part == "attention")
        if not self.rescores:
            return f"was recorded with no {part}"
        return f"was opened with no {part} named" + f". Try {likely}" * bool(likely)
