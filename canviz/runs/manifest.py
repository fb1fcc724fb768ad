"""manifest.json: what a run holds."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from canviz.architecture import Architecture
from canviz.data.schema import Frozen, Schema
from canviz.data.splits import Negatives
from canviz.ingest.options import ReadOptions
from canviz.tables.table import Account

FORMAT = 1
MANIFEST = "manifest.json"
MODEL_NAME = r"^[a-z][a-z0-9-]{0,39}$"

ModelName = Annotated[str, StringConstraints(pattern=MODEL_NAME)]
FileName = Annotated[str, StringConstraints(pattern=r"^([a-z]+/)?[a-z][a-z0-9._-]*$")]


class Metrics(Frozen):
    auc: float
    gauc: float | None  # None when no user has both outcomes
    log_loss: float


class ModelEntry(Frozen):
    architecture: Architecture
    recipe: dict[str, Any]
    parameters: int
    training_seconds: float
    best_step: int
    validation_auc: float | None
    metrics: Metrics


class Source(Frozen):
    """Where the cases came from, and what a reader of the results should know about them."""

    negatives: Negatives
    negatives_kept: float
    clock: bool
    users_repeat: bool
    training_cases: int
    validation_cases: int
    unknown_users: float  # share of the measured cases whose user training never saw
    unknown_items: float  # and whose candidate is outside the vocabulary
    accounts: list[Account]
    read: ReadOptions  # with every column's role spelt out
    field_columns: dict[str, str]
    data_options: dict[str, Any]
    notes: list[str]
    warnings: list[str]

    def describe(self, test_cases: int) -> list[str]:
        return [
            *(line for account in self.accounts for line in account.describe()),
            f"Cases: {self.training_cases:,} for training, {self.validation_cases:,} for "
            f"validation, {test_cases:,} for testing. Negatives are {self.negatives}.",
            *self.notes,
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


class Manifest(Frozen):
    format: int = FORMAT
    title: str
    credit: str
    user_word: str
    action_word: str
    seed: int
    features: Schema
    source: Source
    models: dict[ModelName, ModelEntry] = Field(min_length=1)
    files: dict[FileName, str] = Field(default_factory=dict)  # the SHA-256 of each
