"""How do I open or train my own?"""

import streamlit as st

from canviz.report.wording import quoted
from canviz.ui import access, files, library, url, viewer, widgets
from canviz.ui.flags import as_controls
from canviz.ui.job_view import trainings
from canviz.ui.train_form import train_form
from canviz.views import saved_runs

explorer = viewer.explorer()
name = explorer.run.name or explorer.about.title


def this_run() -> None:
    if explorer.run.zipped:
        file, kind = f"{name}.zip", "application/zip"
        st.download_button("Download this run", explorer.run.zipped, file, kind, on_click="ignore")
        widgets.caption(
            "The download holds the held-out cases, with their users' ids, and the weights of the "
            "models that canviz trained. “Open a run” takes it as it is."
        )
    widgets.section("How it was read")
    described = explorer.about.source.describe(len(explorer.data.cases.measured))
    st.text(as_controls("\n".join(described)))
    widgets.caption(explorer.coverage())


def open_run() -> None:
    nearby = [str(path) for path in saved_runs.nearby_runs()]
    left, right = st.columns(2)
    with left:
        label = "A run's folder or zip, or a Parquet file of recorded scores"
        on_disk = files.path_box(label, "folder", nearby, clears=["zip"])
    with right:
        uploaded = files.upload_box("Or upload the zip or Parquet file", "zip", ["folder"])
    path = on_disk or uploaded
    if st.button("Open this run", type="primary", disabled=not path) and path:
        key = library.open_run(saved_runs.keep_copy(path) if path is uploaded else path)
        url.follow(viewer.open_link(key))
        st.rerun()
    widgets.caption(
        "An upload is copied to runs/, so that its links last. To open a PyTorch model of your "
        "own, start the app with: canviz serve --adapter FILE.py. The app itself never runs a file."
    )


st.title("Data", anchor=False)
if access.is_shared():
    widgets.answer(f"{quoted(name)} is open.", "A shared app is read-only.")
    this_run()
    st.stop()

opening = st.container()
if not trainings():
    with opening:
        widgets.answer(
            f"{quoted(name)} is open.",
            "Train on your own log, or open another run. Nothing leaves this machine.",
        )
    tasks = {"train": "Train on my data", "open": "Open a run", "run": "This run"}
    task = widgets.switch("Task", "tab", tasks)
    with widgets.errors(as_controls):
        {"train": train_form, "open": open_run, "run": this_run}[task]()
