"""Which of a sample's columns describe the item, and so must follow it when it is swapped."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from canviz.adapters.dependence import AGREEMENT, follows
from canviz.adapters.sample import Sample, as_ids, rectangle, require_column
from canviz.ingest.headers import header_key
from canviz.tables.column import is_list


@dataclass(frozen=True)
class ItemColumn:
    of_candidate: str | None
    of_behaviours: tuple[str, ...]  # the lists that hold it for each behaviour
    entries: tuple[int, ...] = ()  # of a packed vector, where only these describe the item


def item_columns(
    sample: Sample, told: Collection[str], skipped: Collection[str]
) -> list[ItemColumn]:
    """The id's columns come first."""
    item, histories = sample.roles["item"], [history.column for history in sample.histories]
    taken = {*sample.roles.values(), *histories, *skipped}
    taken |= {name for history in sample.histories for name in history.length_columns}
    ids = as_ids(sample.columns[item])
    past = [as_ids(sample.behaviours(name, n)) for n, name in enumerate(histories)]
    codes, singles, lists = pd.factorize(ids)[0], {}, {}
    for name in (name for name in sample.columns if name not in taken):
        values = sample.columns[name]
        if (number := sample.beside(name)) is not None:
            values = sample.behaviours(name, number)
            if not is_list(values.type):
                lists[name] = _by_item(past[number], as_ids(values))
        else:
            texts = (
                pd.Series(map(str, values.to_pylist())) if is_list(values.type) else as_ids(values)
            )
            singles[name] = _by_item(ids, texts)
    found, free = [ItemColumn(item, tuple(histories))], dict(lists)
    for name in told:
        require_column(sample.columns, name, "item_columns=")
    for name, (table, follows_item) in singles.items():
        paired = tuple(other for other in free if _are_paired(name, table, other, free[other][0]))
        if paired or follows_item or name in told:
            found.append(ItemColumn(name, paired))
            free = {other: entry for other, entry in free.items() if other not in paired}
        elif (vectors := rectangle(sample.columns[name])) is not None:
            packed = enumerate(vectors.reshape(len(vectors), -1).T)
            if entries := tuple(n for n, entry in packed if follows(codes, entry)):
                found.append(ItemColumn(name, (), entries))
    return found + [ItemColumn(None, (name,)) for name, (_, of_item) in free.items() if of_item]


def _by_item(ids: pd.Series, values: pd.Series) -> tuple[pd.Series, bool]:
    """Each item's first value, and whether repeats of items show that it goes with the item."""
    values = values.fillna("")
    return values.groupby(ids).first(), follows(pd.factorize(ids)[0], pd.factorize(values)[0])


def _are_paired(single: str, own: pd.Series, listed: str, theirs: pd.Series) -> bool:
    """By name, as in cate_id and hist_cate_id, or by giving the same values for the same items."""
    if header_key(listed).endswith(header_key(single)):
        return True
    both = own.index.intersection(theirs.index)
    return bool(own[both].nunique() > 2 and (own[both] == theirs[both]).mean() >= AGREEMENT)
