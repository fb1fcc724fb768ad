"""Names for the sites of a user's module, from those of its submodules."""

from collections import Counter

from torch import nn

from canviz.adapters.discovery.graph import Node
from canviz.adapters.fused import FUSED


class Namer:
    """For one `module`."""

    def __init__(self, module: nn.Module) -> None:
        self._parts = dict(module.named_modules())

    def origin(self, node: Node) -> str:
        """The submodule that works the `node` out: its last layer, or a wrapper of that."""
        return self._outermost(last_layer(node)) or node.place.module or "forward"

    def holder(self, node: Node) -> str:
        """The submodule whose `forward` makes the `node`, unless that is the whole model's."""
        name, origin = node.place.module, self.origin(node)
        if node.op not in FUSED and type(self._parts.get(name)).__module__.startswith("torch."):
            name = origin if node.is_layer else name.rpartition(".")[0]
        is_table = isinstance(self._parts.get(origin), nn.Embedding)
        return name or ("forward" if is_table else origin)

    def _outermost(self, name: str) -> str:
        while (outer := name.rpartition(".")[0]) and _only_wraps(self._parts.get(outer)):
            name = outer
        return name


def _only_wraps(module: nn.Module | None) -> bool:
    if module is None or isinstance(module, nn.ModuleList | nn.ModuleDict):
        return False
    weighted = [child for child in module.children() if next(child.parameters(), None) is not None]
    return isinstance(module, nn.Sequential) or len(weighted) < 2


def last_layer(node: Node) -> str:
    """The submodule, or the bare weight, of the last layer before the `node`."""
    for step in node.since_layer():
        weights = [root for p in step.parents if p.constant for root in p.roots()]
        if step.is_layer and weights and weights[0].op == "weight" and step.op not in FUSED:
            return weights[0].place.module.removesuffix(".weight")
    return ""


def distinct(names: list[str]) -> list[str]:
    """Those that are alike are numbered."""
    totals, turns, distinct = Counter(names), Counter[str](), []
    for name in names:
        turns[name] += 1
        distinct.append(f"{name} ({turns[name]})" if totals[name] > 1 else name)
    return distinct
