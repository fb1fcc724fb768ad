"""A training job, watched from the Data page."""

from pathlib import Path

import streamlit as st

from canviz.ui import library, url, widgets
from canviz.views import jobs
from canviz.views.jobs import Job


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
        saved = jobs.saved_work(job)
        if job.state == "failed":
            widgets.error(job.error)
        elif saved:
            widgets.notice(
                f"Training was cancelled. The work so far is saved in {saved}, until the run is "
                "finished or you delete that folder."
            )
        else:
            widgets.notice("Training was cancelled. Nothing was written.")
        if saved:
            st.button("Resume", type="primary", on_click=_resume, args=(job,))
    url.update(job=None)
    st.session_state.pop("job", None)


def _open(job: Job) -> None:
    url.update(model=None, against=None)
    url.follow(url.address("overview", run=library.open_run(Path(job.folder))))
    st.session_state.pop("job", None)


def _resume(job: Job) -> None:
    st.session_state["job"] = jobs.resume(job)


@st.fragment(run_every=0.7)
def _live(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    st.progress(job.done, job.task)
    widgets.show(jobs.live_panel(job))
    st.text("\n".join(job.account))
