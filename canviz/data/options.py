"""The `[data]` table of a recipe: how tables become cases."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from canviz.data.schema import MAX_HISTORY, Frozen
from canviz.errors import InputError

DEFAULT_HISTORY = 50
Limit = Annotated[int, Field(ge=1, le=MAX_HISTORY)]


class DataOptions(Frozen):
    history: Limit | dict[str, Limit] = DEFAULT_HISTORY
    targets: tuple[str, ...] = ()
    impressions: tuple[str, ...] | None = None
    decision_window: float | None = Field(default=None, ge=0)
    one_sequence: bool = False
    validation_share: float = Field(default=0.1, gt=0, lt=1)
    test_share: float = Field(default=0.1, gt=0, lt=1)
    negatives: int = Field(default=1, ge=1, le=100)
    random_negative_share: float = Field(default=0.0, ge=0, le=1)
    negatives_kept: float = Field(default=1.0, gt=0, le=1)
    drop_repeats: bool = False
    user_id: bool = True
    min_count: int = Field(default=3, ge=1)
    max_vocabulary: int = Field(default=200_000, ge=1)
    max_train_cases: int = Field(default=1_000_000, ge=100)
    max_validation_cases: int = Field(default=30_000, ge=100)
    max_test_cases: int = Field(default=100_000, ge=100)
    cut_examples: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _leave_training_data(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("validation_share and test_share leave under a tenth to train on")
        return self

    def limits(self, sequences: list[str]) -> list[int]:
        if isinstance(self.history, int):
            return [self.history] * len(sequences)
        require_known("data.history", list(self.history), sequences)
        return [self.history.get(name, DEFAULT_HISTORY) for name in sequences]


def require_known(option: str, named: list[str], behaviours: list[str]) -> None:
    for name in named:
        if name not in behaviours:
            raise InputError(
                f"{option} names the behaviour type {name!r}; the data has: {', '.join(behaviours)}"
            )
