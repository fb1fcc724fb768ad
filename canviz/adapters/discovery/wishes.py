"""What a user said of a module's gates and attention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from canviz.adapters.discovery.graph import Node

Chosen = Mapping[int | None, Sequence[str]] | None
"""The submodules that the user named: for one history, or for any. None leaves it to canviz."""


@dataclass(frozen=True)
class Wishes:
    """What the user said of the sites."""

    gates: Chosen = None
    attention: Chosen = None
    heads: int | None = None
    gate_fields: Mapping[str, int] | None = None
    gate_logits: bool = False
    attention_names: Sequence[str] = ()


def all_named(chosen: Chosen) -> list[str]:
    """The submodules, whichever history each was named for."""
    return list(dict.fromkeys(name for names in (chosen or {}).values() for name in names))


def is_chosen(node: Node, sequence: int | None, chosen: Chosen) -> bool:
    """Whether the user wants the site at this `node`, which is of that `sequence`."""
    if chosen is None:
        return True
    return bool(node.comes_from([*chosen.get(sequence, ()), *chosen.get(None, ())]))
