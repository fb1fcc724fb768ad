"""What a model is fed: fields and behaviour sequences."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

PADDING = 0
UNKNOWN = 1
RESERVED_CODES = 2
TAG_SEPARATOR = "|"
MAX_TAGS = 8
MAX_HISTORY = 5_000

Side = Literal["item", "user", "context"]
Kind = Literal["category", "tags", "number"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Field(Frozen):
    name: str
    side: Side
    kind: Kind
    size: int = 0  # codes of a category or tags field, the reserved ones included
    mean: float = 0.0  # of a number field, after its signed logarithm
    scale: float = 1.0


class Sequence(Frozen):
    name: str
    limit: int


class Target(Frozen):
    """A second outcome: 0 or 1, or a number that is learned as its standardised logarithm."""

    name: str
    binary: bool
    mean: float = 0.0
    scale: float = 1.0


class Schema(Frozen):
    fields: tuple[Field, ...]  # the item id comes first
    sequences: tuple[Sequence, ...]
    drop_repeats: bool = False  # earlier repeats of the candidate are hidden from the model
    second_target: Target | None = None

    @property
    def item_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.side == "item")

    @property
    def case_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.side != "item")

    @property
    def fields_and_histories(self) -> tuple[str, ...]:
        """The names of the fields, where each pooled history is one too."""
        histories = (
            f"{s.name} history".replace("history history", "history") for s in self.sequences
        )
        return (*(field.name for field in self.fields), *histories)

    def item_layout(self, width: int) -> dict[str, int]:
        """How many dimensions of an item's embedding each field takes, in order.

        The id takes half or more. Fields that would get under 4 dimensions stay out, and reach
        the tower as static fields of the candidate.
        """
        item_id, *others = (field.name for field in self.item_fields if field.kind != "number")
        others = others[: width // 8]
        each = width // 2 // len(others) if others else 0
        return {item_id: width - each * len(others)} | dict.fromkeys(others, each)
