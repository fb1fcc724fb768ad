"""Which history each type of behaviour goes into."""

import numpy as np

from canviz.arrays import Array
from canviz.data.options import DataOptions
from canviz.data.schema import MAX_HISTORY, Sequence

MAX_SEQUENCES = 8
MERGED = "other"


def plan_sequences(
    types: list[str], counts: Array, options: DataOptions
) -> tuple[list[Sequence], Array, list[str]]:
    """Give each type a sequence of its own, as far as there is room.

    Args:
        types: The names of the behaviour types.
        counts: How many behaviours of each type enter histories.

    Returns:
        The sequences, each type's index into them, and the types that share a sequence.
    """
    present = [name for name, count in zip(types, counts, strict=True) if count] or types[:1]
    if options.one_sequence and len(present) > 1:
        limit = min(sum(options.limits(present)), MAX_HISTORY)
        return [Sequence(name="history", limit=limit)], np.zeros(len(types), np.int8), present

    names, merged = present, []
    if len(present) > MAX_SEQUENCES:
        named = {*options.targets, *(options.history if isinstance(options.history, dict) else ())}
        ranked = sorted(
            (name for name in present if name != MERGED),
            key=lambda name: (name not in named, -counts[types.index(name)]),
        )
        names = [*sorted(ranked[: MAX_SEQUENCES - 1]), MERGED]
        merged = [name for name in present if name not in names[:-1]]
    limits = options.limits(names)
    index = [names.index(name) if name in names else len(names) - 1 for name in types]
    sequences = [Sequence(name=n, limit=k) for n, k in zip(names, limits, strict=True)]
    return sequences, np.array(index, np.int8), merged
