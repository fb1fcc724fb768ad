"""A training job, watched from the Data page."""

import pandas as pd
import streamlit as st

from canviz.charts.style import model_colours
from canviz.charts.training import curves
from canviz.report.wording import model_label
from canviz.training.job import Job
from canviz.ui import library, url, widgets


def job_view(job: Job) -> None:
    if job.state == "running":
        widgets.answer(
            f"Training into {job.order.out}.", "You can refresh, or look at other pages."
        )
        st.button("Cancel", on_click=job.cancel)
        _live(job)
        return
    if job.state == "finished":
        url.update(model=None, against=None)
        url.follow(url.address("overview", run=library.open_run(job.order.out)))
        st.session_state.pop("job", None)
        st.rerun()
    if job.state == "failed":
        widgets.error(job.error)
    else:
        widgets.notice("Training was cancelled. Nothing was written.")
    url.update(job=None)
    st.session_state.pop("job", None)


@st.fragment(run_every=0.7)
def _live(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    st.progress(job.done, job.task)
    records = pd.DataFrame(list(job.checks), columns=["model", "step", "validation_auc"])
    kinds = {name: recipe.kind for name, recipe in job.order.recipe.models.items()}
    colours = {model_label(name): colour for name, colour in model_colours(kinds).items()}
    by_model = {model_label(str(name)): own for name, own in records.groupby("model", sort=False)}
    if by_model:
        widgets.chart(
            curves(by_model, {"validation_auc": ""}, colours, "Validation AUC"), "live curve"
        )
    st.text("\n".join(job.account))
