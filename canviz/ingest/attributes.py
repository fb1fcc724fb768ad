"""Item and user attributes, from their own tables or from the rows that mention them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.schema import TAG_SEPARATOR, Kind, Side
from canviz.data.splits import Attributes, Catalogue
from canviz.errors import InputError
from canviz.ingest.fields import FieldPlanner, Placed, first_seen, parse_field
from canviz.ingest.options import Columns
from canviz.ingest.roles.guess import field_columns
from canviz.ingest.roles.side import side_flag
from canviz.ingest.rows import note_roles
from canviz.tables.column import Column
from canviz.tables.table import Table
from canviz.tables.values import identifiers, refuse_long_cells

_REORDERING = "[\u202a-\u202e\u2066-\u2069]"  # these would reverse the sentence around a name


@dataclass(frozen=True)
class SideTable:
    table: Table
    roles: Columns


@dataclass
class Entities:
    """Gathers the attributes of all items, or of all users."""

    side: Side
    ids: pd.Index
    planner: FieldPlanner
    values: dict[str, pd.Series] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    names: pd.Series | None = None
    notes: list[str] = field(default_factory=list)

    def add_table(self, source: SideTable | None) -> None:
        if source is None:
            return
        table, roles = source.table, source.roles
        note_roles(table, roles)
        key = self._match(table, roles[self.side][0])
        if "name" in roles:
            self.add_names(table[roles["name"][0]], key)
        columns = field_columns(table, roles)
        for placed in self.planner.place_attributes(table, roles, columns, self.side):
            self.add(
                placed, parse_field(table[placed.column], placed.kind, self.planner.options), key
            )

    def add(self, placed: Placed, values: pd.Series, key: Array) -> None:
        """Give each entity the first value seen for it, where it has none yet."""
        found = first_seen(values, key, len(self.ids))
        if placed.name in self.values:
            plain = "float" if placed.kind == "number" else "str"
            found = self.values[placed.name].astype(plain).fillna(found.astype(plain))
        self.values[placed.name], self.kinds[placed.name] = found, placed.kind

    def add_names(self, names: Column, key: Array, order: Array | slice = slice(None)) -> None:
        """Name each entity by the first of its rows, taken in this order, that has a name."""
        refuse_long_cells(names)
        spelt = pd.Categorical.from_codes(names.codes[order], names.distinct, validate=False)
        found = first_seen(pd.Series(spelt), key[order], len(self.ids)).astype("str")
        found = found.str.normalize("NFC").str.replace("[\\s\u00a0]+", " ", regex=True)
        self.names = found if self.names is None else self.names.fillna(found)

    @property
    def attributes(self) -> Attributes:
        return Attributes(pd.DataFrame(self.values, index=pd.RangeIndex(len(self.ids))), self.kinds)

    @property
    def catalogue(self) -> Catalogue:
        ids = pd.Series(self.ids, dtype="str")
        category = self.values.get("category", pd.Series(None, ids.index)).astype("str")
        if self.kinds.get("category") == "tags":
            category = category.str.replace(TAG_SEPARATOR, ", ")
        name = ids if self.names is None else self.names.fillna(ids)
        name, category = (
            text.str.replace(_REORDERING, "", regex=True) for text in (name, category)
        )
        table = pd.DataFrame({"id": ids, "name": name, "category": category})
        return Catalogue(table, self.attributes)

    def _match(self, table: Table, column: str) -> Array:
        """Each remaining row's entity, after dropping the rows that have none."""
        table_ids = pd.Series(identifiers(table[column])).astype("str")
        key = self.ids.get_indexer(pd.Index(table_ids))
        if (key < 0).all():
            raise InputError(
                f"{table.file} matches no {self.side}: its column {column!r} has ids like "
                f"{', '.join(table_ids.dropna().head(3))}, and the data has ids like "
                f"{', '.join(self.ids[:3])}. To match on another column, "
                f"pass {side_flag(self.side)(self.side, 'NAME')}."
            )
        repeated = table_ids.duplicated().to_numpy()[key >= 0]
        table.drop(f"for {self.side}s that are not in the data", key < 0)
        table.drop(f"repeats of an earlier {self.side}", repeated)
        key = np.asarray(key[key >= 0][~repeated])
        if missing := len(self.ids) - len(key):
            self.notes.append(
                f"{missing:,} of {len(self.ids):,} {self.side}s are not in {table.file}."
            )
        return key
