"""manifest.json: what a run holds."""

import math
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.cases import Cases
from canviz.data.schema import Frozen, Schema
from canviz.data.splits import Negatives
from canviz.ingest.options import ReadOptions
from canviz.metrics import auc, gauc, log_loss
from canviz.tables.table import Account

FORMAT = 3
MANIFEST = "manifest.json"
MODEL_NAME = r"^[a-z][a-z0-9-]{0,39}$"

ModelName = Annotated[str, StringConstraints(pattern=MODEL_NAME)]
FileName = Annotated[str, StringConstraints(pattern=r"^([a-z]+/)?[a-z][a-z0-9._-]*$")]


class Metrics(Frozen):
    """How well a model does on the measured cases."""

    auc: float
    gauc: float | None  # None when no user has both outcomes
    log_loss: float

    @classmethod
    def of(cls, cases: Cases, logits: Array) -> Metrics:
        """The metrics of `logits`, one for each of `cases`."""
        label, user, logit = (
            column[cases.measured] for column in (cases.label, cases.user_code, logits)
        )
        by_user = gauc(label, logit, user)
        by_user_or_none = None if math.isnan(by_user) else by_user
        return cls(auc=auc(label, logit), gauc=by_user_or_none, log_loss=log_loss(label, logit))


class ModelEntry(Frozen):
    """What a run records of one model."""

    capabilities: Capabilities
    recipe: dict[str, Any]  # its options, from which the network is built again
    parameters: int
    training_seconds: float
    best_step: int
    validation_auc: float | None
    metrics: Metrics


class Provenance(Frozen):
    """Where the cases came from, and what a reader of the results should know about them."""

    negatives: Negatives
    negatives_kept: float
    clock: bool
    users_repeat: bool
    training_cases: int | None  # None, as are the next three, for rows that came with a model
    validation_cases: int | None
    unknown_users: float | None  # share of the test cases whose user training never saw, if named
    unknown_items: float | None  # and whose candidate is outside the vocabulary
    accounts: list[Account]
    read: ReadOptions  # with every column's role spelt out
    field_columns: dict[str, str]
    data_options: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    example: str = ""  # one test case in words, a line for each part

    def describe(self, test_cases: int) -> list[str]:
        """Lines that tell how the files were read, and what cases were made of them."""
        example = [f"  {line}" for line in self.example.splitlines()]
        parts = {"training": self.training_cases, "validation": self.validation_cases}
        sizes = [f"{n:,} for {part}" for part, n in (parts | {"testing": test_cases}).items() if n]
        return [
            *(line for account in self.accounts for line in account.describe()),
            f"Cases: {', '.join(sizes)}. Negatives are {self.negatives}.",
            *self.notes,
            *(["One case, to check that the columns were read as you meant:"] if example else []),
            *example,
            *(f"Warning: {warning}" for warning in self.warnings),
        ]


class About(Frozen):
    """What any run says of itself, whether or not it has a folder."""

    title: str
    credit: str
    user_word: str
    action_word: str
    source: Provenance


class Manifest(About):
    """All of manifest.json."""

    format: int = FORMAT
    seed: int
    features: Schema
    models: dict[ModelName, ModelEntry] = Field(min_length=1)
    failed: dict[ModelName, str] = Field(default_factory=dict)  # the recipe's other models, and why
    files: dict[FileName, str] = Field(default_factory=dict)  # the SHA-256 of each
