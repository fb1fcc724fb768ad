"""Training from the app: start a job, and see how far it has come."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from canviz.charts.style import model_colours
from canviz.charts.training import curves
from canviz.errors import InputError
from canviz.ingest.options import Inputs
from canviz.nn.models import KINDS
from canviz.report.panel import Panel, Writer
from canviz.report.wording import listed, model_label, quoted
from canviz.runs.destination import work_folder
from canviz.runs.writer import check_destination
from canviz.training.job import Job, Order, every, start
from canviz.training.recipe import DEFAULT_MODELS, load_recipe

__all__ = [
    "DEFAULT_MODELS",
    "KINDS",
    "Inputs",
    "Job",
    "every",
    "free_name",
    "live_panel",
    "resume",
    "saved_work",
    "summary",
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
    mends = job.state == "finished" and Path(job.folder).resolve() == job.order.out.resolve()
    return start(job.order.model_copy(update={"overwrite": mends or job.order.overwrite}))


def free_name(data: Path, folder: Path) -> str:
    """A name for a run of `data` that nothing in `folder` has, or is being trained to have."""
    taken = {job.order.out for job in every().values() if job.state == "running"}
    stem = re.sub(r"\W+", "-", data.name.partition(".")[0]).strip("-")[:60] or "run"
    paths = (folder / f"{stem}-{n}" if n > 1 else folder / stem for n in count(1))
    return next(path.name for path in paths if not path.exists() and path not in taken)


def summary(job: Job) -> str:
    """The job's name and state, its models and file, and when it was started."""
    state = {"running": "is running", "cancelled": "was cancelled"}.get(job.state, job.state)
    models = listed([model_label(name) for name in job.order.recipe.models])
    return (
        f"{quoted(Path(job.folder).name)} {state}: {models} on {job.order.inputs.data.name}, "
        f"started {job.started:%d %b at %H:%M}."
    )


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
