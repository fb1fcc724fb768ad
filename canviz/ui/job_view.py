"""The server's trainings, whoever started them."""

from pathlib import Path

import streamlit as st

from canviz.errors import InputError
from canviz.report.html import part
from canviz.report.panel import address
from canviz.ui import library, url, viewer, widgets
from canviz.ui.flags import as_controls
from canviz.views import jobs
from canviz.views.jobs import Job


def trainings() -> bool:
    """List every training. Returns whether the address names one that is running: that one is
    shown in full, and opens its run when it has finished."""
    listed = jobs.every()
    running = {key for key, job in listed.items() if job.state == "running"}
    watched = st.query_params.get("job")
    if watched in running:
        widgets.answer(
            f"Training into {listed[watched].order.out}.",
            "You can reload, look at other pages or close this one.",
        )
    if problem := st.session_state.pop("job problem", None):
        widgets.error(as_controls(problem))
    if listed:
        widgets.section("Trainings")
        st.fragment(_rows, run_every=0.7 if running else None)(running, watched)
    if watched in running:
        widgets.button("Back to the form", address(job=None))
    return watched in running


def _rows(running: set[str], watched: str | None) -> None:
    listed = jobs.every()
    if running != {key for key, job in listed.items() if job.state == "running"}:
        job = listed.get(watched) if watched in running else None
        if job and job.state == "finished" and not job.shortfalls:
            _open(job)
        st.rerun()
    for key, job in listed.items():
        with st.container(border=True, key=f"job-{key}"):
            _row(key, job, key == watched)


def _row(key: str, job: Job, watched: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.html(part("text", jobs.summary(job)))
        if job.state == "running":
            if not watched:
                widgets.button("Watch", address(job=key))
            st.button("Cancel", f"cancel {key}", on_click=job.cancel)
        elif job.state == "finished" and st.button("Open the run", f"open {key}", type="primary"):
            _open(job)
            st.rerun()
        again = "Train again" if job.state == "finished" else "Resume"
        if job.state != "running" and jobs.saved_work(job) and st.button(again, f"resume {key}"):
            _resume(job)
            st.rerun()
    if job.state == "running":
        st.progress(job.done, job.task)
        if watched:
            widgets.show(jobs.live_panel(job))
            st.text(as_controls("\n".join(job.account)))
    elif job.state == "failed":
        widgets.error(as_controls(job.error))
    elif job.shortfalls:
        widgets.notice(as_controls(" ".join(job.shortfalls)))
    elif job.state == "cancelled":
        saved = jobs.saved_work(job)
        widgets.caption(
            f"The work so far is saved in {saved}, until the run is finished or you delete that "
            "folder."
            if saved
            else "Nothing was written."
        )


def _open(job: Job) -> None:
    try:
        url.follow(viewer.open_link(library.open_run(Path(job.folder))))
    except InputError as problem:
        st.session_state["job problem"] = str(problem)


def _resume(job: Job) -> None:
    try:
        url.follow(address(job=jobs.resume(job)))
    except InputError as problem:
        st.session_state["job problem"] = str(problem)
