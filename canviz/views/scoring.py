"""Score a file of prepared rows with a run's models."""

from functools import cache

import numpy as np
import pandas as pd
from pydantic import ValidationError

from canviz.data.batch import Dataset
from canviz.errors import InputError, first_problem
from canviz.ingest.new_rows import find_new_roles, read_new_rows
from canviz.ingest.options import Columns, ReadOptions
from canviz.ingest.shapes import unfold
from canviz.model import score_cases
from canviz.progress import Progress, silent
from canviz.tables.reader import Rows, read_table
from canviz.workspace import OpenRun


def score_rows(
    run: OpenRun,
    rows: Rows,
    told: Columns,
    read: dict[str, str | None],
    progress: Progress = silent,
) -> tuple[pd.DataFrame, list[str]]:
    """The rows with `<model>_logit` and `<model>_score` added, and notes on the reading."""
    space = run._space
    source = space.about.source
    for model in space.models:
        space.require(model, "rescoring")
    try:
        options = ReadOptions.model_validate(
            source.read.model_dump(include={"date_order", "history_order"})
            | {key: value for key, value in read.items() if value}
            | {"columns": told}
        )
    except ValidationError as error:
        raise InputError(f"Options: {first_problem(error)}") from error
    given = read_table(rows, options.encoding, progress=progress)
    notes: list[str] = []
    table, usable = given, np.arange(len(given))

    @cache
    def as_cases() -> Dataset:
        """The rows, read as the run's own were. A model that came with rows takes them raw."""
        nonlocal table, usable
        found = find_new_roles(given, space.data, source.read.columns, options)
        table, roles = unfold(given, found)
        data, usable, said = read_new_rows(
            table, space.data, space.run.users(), roles, source.field_columns, options
        )
        notes.extend(said)
        return data

    logits = {}
    for model, info in space.run.models.items():
        if info.score_new:
            logits[model] = info.score_new(rows, as_cases)
        else:
            logits[model] = score_cases(space.run.model(model), as_cases(), progress=progress)
    scored = table.as_text().to_pandas().set_axis(table.lines)
    for model, found in logits.items():
        logit = np.full(len(scored), np.nan)
        logit[usable if len(found) < len(scored) else slice(None)] = found
        for column, values in ((f"{model}_logit", logit), (f"{model}_score", space.score(logit))):
            if column in scored:
                raise InputError(f"{given.file} already has a column {column!r}.")
            scored[column] = values.astype(np.float32)
    earlier = [] if table.account is given.account else given.account.describe()
    return scored.rename_axis("line"), earlier + table.account.describe() + notes
