"""How do I open or train my own?"""

from pathlib import Path

import streamlit as st

from canviz.report.wording import quoted
from canviz.runs.manifest import MANIFEST
from canviz.training import job
from canviz.ui import access, library, url, viewer, widgets
from canviz.ui.job_view import job_view
from canviz.ui.train_form import train_form

explorer = viewer.explorer()


def this_run() -> None:
    if explorer.run.zipped:
        name, kind = "canviz-run.zip", "application/zip"
        st.download_button("Download this run", explorer.run.zipped, name, kind, on_click="ignore")
        widgets.caption(
            "The download holds the held-out cases, with their users' ids, and the weights of the "
            "models that canviz trained."
        )
    widgets.section("How it was read")
    st.text("\n".join(explorer.about.source.describe(len(explorer.data.cases.measured))))
    widgets.caption(explorer.coverage())


def open_run() -> None:
    nearby = sorted(
        str(p.parent) for depth in ("*", "*/*") for p in Path().glob(f"{depth}/{MANIFEST}")
    )
    hint = "Choose, or type any path"
    folder = st.selectbox(
        "Run folder, or a Parquet file of recorded scores",
        nearby,
        None,
        placeholder=hint,
        accept_new_options=True,
    )
    if st.button("Open this run", type="primary", disabled=not folder) and folder:
        key = library.open_run(Path(folder))
        url.update(model=None, against=None)
        url.follow(url.address("overview", run=key))
        st.rerun()
    widgets.caption(
        "To open a PyTorch model of your own, start the app with: canviz serve --adapter FILE.py. "
        "The app itself never runs a file."
    )


st.title("Data", anchor=False)
if access.is_shared():
    widgets.answer(f"{quoted(explorer.about.title)} is open.", "A shared app is read-only.")
    this_run()
    st.stop()

if "job" in st.session_state:
    url.update(job=st.session_state["job"])
if current := url.read("job", job.find, None):
    st.session_state["job"] = st.query_params["job"]
    job_view(current)
    if current.state == "running":
        st.stop()

widgets.answer(
    f"{quoted(explorer.about.title)} is open.",
    "Train on your own log, or open another run. Nothing leaves this machine.",
)
tasks = {"train": "Train on my data", "open": "Open a run", "run": "This run"}
{"train": train_form, "open": open_run, "run": this_run}[widgets.switch("Task", "tab", tasks)]()
