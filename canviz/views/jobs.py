"""Training from the app: start a job, and see how far it has come."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from canviz.charts.style import model_colours
from canviz.charts.training import curves
from canviz.errors import InputError
from canviz.ingest.options import Inputs
from canviz.nn.models import KINDS
from canviz.report.panel import Panel, Writer
from canviz.report.wording import model_label
from canviz.runs.destination import work_folder
from canviz.runs.writer import check_destination
from canviz.training.job import Job, Order, start
from canviz.training.recipe import DEFAULT_MODELS, load_recipe

__all__ = [
    "DEFAULT_MODELS",
    "KINDS",
    "Inputs",
    "Job",
    "live_panel",
    "resume",
    "saved_work",
    "train",
]


def train(
    inputs: Inputs, models: list[str], epochs: int | None, read: Mapping[str, Any], out: Path
) -> str:
    """Start training these models into the new folder `out`, and return the job's key."""
    if out.exists():
        raise InputError(f"{out} already exists. Choose another name.")
    check_destination(out, overwrite=False)
    recipe = load_recipe(None, models, epochs, read=dict(read))
    return start(Order(inputs=inputs, recipe=recipe, out=out))


def resume(job: Job) -> str:
    """Start a stopped job again from its saved work, and return the new job's key."""
    return start(job.order)


def saved_work(job: Job) -> Path | None:
    """The folder that a stopped job can resume from, if it left one."""
    folder = work_folder(job.order.out)
    return folder if folder.exists() else None


def live_panel(job: Job) -> Panel:
    """A running job's notes, and each model's validation AUC so far."""
    out = Writer()
    if job.notes:
        out.notice(" ".join(job.notes))
    records = pd.DataFrame(list(job.checks), columns=["model", "step", "validation_auc"])
    kinds = {name: recipe.kind for name, recipe in job.order.recipe.models.items()}
    colours = {model_label(name): colour for name, colour in model_colours(kinds).items()}
    by_model = {model_label(str(name)): rows for name, rows in records.groupby("model", sort=False)}
    if by_model:
        out.chart(curves(by_model, {"validation_auc": ""}, colours, "Validation AUC"), "live curve")
    return out.panel
