"""A training job, watched from the Data page."""

from pathlib import Path

import pandas as pd
import streamlit as st

from canviz.charts.style import model_colours
from canviz.charts.training import curves
from canviz.report.wording import model_label
from canviz.runs.destination import work_folder
from canviz.training.job import Job, start
from canviz.ui import library, url, widgets


def job_view(job: Job) -> None:
    """Show `job` as it runs; then go to its run, or say why not and offer to resume."""
    if job.state == "running":
        widgets.answer(
            f"Training into {job.order.out}.", "You can refresh, or look at other pages."
        )
        st.button("Cancel", on_click=job.cancel)
        _live(job)
        return
    if job.state == "finished" and not job.shortfalls:
        _open(job)
        st.rerun()
    if job.state == "finished":
        widgets.notice(" ".join(job.shortfalls))
        st.button("Open the run", type="primary", on_click=_open, args=(job,))
    else:
        saved = work_folder(job.order.out)
        if job.state == "failed":
            widgets.error(job.error)
        elif saved.exists():
            widgets.notice(
                f"Training was cancelled. The work so far is saved in {saved}, until the run is "
                "finished or you delete that folder."
            )
        else:
            widgets.notice("Training was cancelled. Nothing was written.")
        if saved.exists():
            st.button("Resume", type="primary", on_click=_resume, args=(job,))
    url.update(job=None)
    st.session_state.pop("job", None)


def _open(job: Job) -> None:
    url.update(model=None, against=None)
    url.follow(url.address("overview", run=library.open_run(Path(job.folder))))
    st.session_state.pop("job", None)


def _resume(job: Job) -> None:
    st.session_state["job"] = start(job.order)


@st.fragment(run_every=0.7)
def _live(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    st.progress(job.done, job.task)
    if job.notes:
        widgets.notice(" ".join(job.notes))
    records = pd.DataFrame(list(job.checks), columns=["model", "step", "validation_auc"])
    kinds = {name: recipe.kind for name, recipe in job.order.recipe.models.items()}
    colours = {model_label(name): colour for name, colour in model_colours(kinds).items()}
    by_model = {model_label(str(name)): own for name, own in records.groupby("model", sort=False)}
    if by_model:
        widgets.chart(
            curves(by_model, {"validation_auc": ""}, colours, "Validation AUC"), "live curve"
        )
    st.text("\n".join(job.account))
