"""How each tensor of one pass was made from others."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from canviz.adapters.fused import FUSED
from canviz.adapters.places import Place, Places, op_name, tensors_in


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


# These give their first tensor's numbers, moved, repeated or cut.
VIEWS = _ops(
    "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze transpose swapaxes t get "
    "permute movedim expand expand_as broadcast_to repeat repeat_interleave tile contiguous clone "
    "detach to type type_as float double half bfloat16 cpu cuda dropout getitem select narrow "
    "split chunk tensor_split unbind index_select masked_select pack_padded_sequence nan_to_num"
)
JOINS = _ops("cat stack hstack column_stack")
CONTRACTIONS = _ops("matmul mm bmm baddbmm addmm einsum tensordot linalg_vecdot")
PRODUCTS = CONTRACTIONS | _ops("mul addcmul lerp")
LOOKUPS = _ops("embedding embedding_bag")
LAYERS = _ops("linear bilinear conv1d conv2d gru lstm gru_cell lstm_cell") | LOOKUPS | {*FUSED}
MASKINGS = _ops("masked_fill where setitem")


@dataclass(eq=False)
class Node:
    """One tensor of floating-point numbers."""

    place: Place
    shape: torch.Size
    parents: list[Node] = field(default_factory=list)  # the call's floating-point tensors
    numbers: list[float] = field(default_factory=list)  # and its plain numbers
    constant: bool = False  # the same whatever the rows: a weight, or made of weights
    learned: bool = False  # some weight went into it
    data: bool = False  # learned, or from the rows' own numbers. A mask is not.
    outputs: set[str] = field(default_factory=set)  # the named submodules that returned it

    @property
    def op(self) -> str:
        """The function that made it."""
        return self.place.op

    @property
    def is_layer(self) -> bool:
        """Whether it mixes its inputs' entries, as a linear layer or a matrix product does."""
        return self.op in LAYERS or self.op in CONTRACTIONS

    def roots(self) -> list[Node]:
        """The tensors that it is a view of, or is joined from."""
        if not self.parents or self.op not in VIEWS | JOINS:
            return [self]
        parents = self.parents if self.op in JOINS else self.parents[:1]
        return list(dict.fromkeys(root for parent in parents for root in parent.roots()))

    def ancestors(self, stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
        """Itself and what it was made from, nearest first, and not beyond any that `stop` picks."""
        found, seen = [self], {self}
        for node in found:
            for parent in () if stop(node) else node.parents:
                if parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        return found

    def since_layer(self) -> list[Node]:
        """Its `ancestors`, back to the last layers and including them."""
        return self.ancestors(lambda node: node.is_layer)

    def comes_from(self, modules: Collection[str]) -> str | None:
        """Which of these submodules made it, but for masking, scaling or a softmax since."""
        for node in self.since_layer():
            for name in modules:
                if name in node.outputs or f"{node.place.module}.".startswith(f"{name}."):
                    return name
        return None


@dataclass(frozen=True)
class Use:
    """A tensor that multiplies another."""

    product: Node
    factor: Node
    other: Node


class Graph(TorchFunctionMode):
    """Records one pass. It keeps no tensor alive. `weights` names the module's, by their id."""

    def __init__(self, places: Places, weights: dict[int, str]) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.precision = 0.0  # of the coarsest number type that was used
        self._places, self._weights, self._of = places, weights, WeakIdKeyDictionary()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = op_name(func), kwargs or {}
        place, operands = self._places.next(op), list(tensors_in([args, kwargs]))
        parents = [self.node(tensor) for tensor in operands if tensor.is_floating_point()]
        result = func(*args, **kwargs)
        if op.endswith("_like") or op.startswith("new_"):
            parents = []
        elif op in VIEWS:
            parents = parents[:1] if operands[0].is_floating_point() else []
        all_weights = len(parents) == len(operands) and all(p.constant for p in parents)
        numbers = [float(x) for x in (*args, *kwargs.values()) if type(x) in (int, float)]
        for tensor in operands[:1] if op == "setitem" else tensors_in([result]):
            unchanged = op in VIEWS and tensor is operands[0]
            if tensor.is_floating_point() and not tensor.is_nested and not unchanged:
                node = Node(place, tensor.shape, parents, numbers, bool(parents) and all_weights)
                node.learned = any(parent.learned for parent in parents)
                node.data = any(parent.data for parent in parents)
                self.precision = max(self.precision, torch.finfo(tensor.dtype).eps)
                self._of[tensor] = node
                self.nodes.append(node)
        return result

    def node(self, tensor: Tensor) -> Node:
        """That of a `tensor` that is still alive. One from outside the pass gets a new one."""
        if tensor not in self._of:
            name = self._weights.get(id(tensor))
            place = Place("input" if name is None else "weight", name or "", None, 0, 1)
            numbers = [float(tensor)] if name is not None and tensor.numel() == 1 else []
            weight = name is not None
            self._of[tensor] = Node(place, tensor.shape, [], numbers, weight, weight, data=True)
        node: Node = self._of[tensor]
        return node

    def note_output(self, name: str, module: nn.Module, given: Any, output: Any) -> None:
        """A forward hook for the submodule `name`."""
        with torch._C.DisableTorchFunction():
            for tensor in tensors_in([output]):
                if tensor.is_floating_point():
                    self.node(tensor).outputs.add(name)

    def uses(self) -> Iterator[Use]:
        """Each way in which one tensor of the rows' multiplies another."""
        for product in (node for node in self.nodes if node.op in PRODUCTS):
            added = product.op in ("addcmul", "addmm", "baddbmm")
            factors = [node for node in product.parents[added:] if node.data and not node.constant]
            for factor in factors:
                others = [other for other in factors if other is not factor]
                if others:
                    yield Use(product, factor, max(others, key=lambda other: other.shape.numel()))

    def in_loops(self, steps: int) -> set[Node]:
        """Those that a recurrence makes: one line, fed its own result for `steps` or more."""
        lines: dict[object, list[Node]] = {}
        for node in self.nodes:
            lines.setdefault(node.place[:-1], []).append(node)
        looped = set()
        for nodes in lines.values():
            first, *later = {node.place.turn: node for node in nodes}.values()
            if (
                len(later) + 1 >= max(steps, 2)
                and first.op not in VIEWS
                and _is_next_step(first, later[0])
            ):
                looped |= set(nodes)
        return looped


def _is_next_step(first: Node, second: Node) -> bool:
    weights = [{n for n in node.since_layer() if n.is_layer} for node in (first, second)]
    shared = [
        {root for layer in layers for p in layer.parents if p.constant for root in p.roots()}
        for layers in weights
    ]
    return bool(shared[0] and shared[0] <= shared[1]) and first in second.ancestors()
