"""What survives serving?"""

import logging

import streamlit as st

from canviz.launch import CHECKS
from canviz.report.html import part
from canviz.report.wording import model_label
from canviz.ui import url, viewer, widgets
from canviz.ui.experiment import experiment

explorer, model = viewer.explorer(), viewer.models()[0]
launch, label = explorer.launch(model), model_label(model)
failures: dict[str, str] = st.session_state.setdefault(f"failures of {id(explorer)} {model}", {})


def run(names: list[str]) -> None:
    for name in names:
        with widgets.progress() as progress:
            progress(CHECKS[name].title, 0.05)
            outcome = explorer.launch(model, progress).attempt(name)
        if outcome.error:
            failures[name] = outcome.sentence
            logging.getLogger("canviz").error("The %s check failed", name, exc_info=outcome.error)
    st.rerun()


def status(name: str) -> str:
    if result := launch.finished(name):
        return part("text", result.verdict())
    if name in failures:
        return part("text", failures[name], "cv-error")
    return part("text", launch.obstacle(name) or CHECKS[name].question, "cv-muted")


def every_check() -> None:
    waiting = [name for name in launch.available() if not launch.finished(name)]
    done = len(launch.available()) - len(waiting)
    failed = sum(name in failures for name in waiting)
    so_far = f"{done or 'none'} {'have' if done > 1 else 'has'} been run"
    if failed:
        so_far += f"; {failed} failed"
    with opening:
        widgets.answer(
            f"{len(launch.available())} of {len(CHECKS)} checks apply to {label} here, and "
            f"{so_far}. Each measures what one serving shortcut costs."
        )
    rows = [
        [part("link", check.title, url.address("launch", check=name)), status(name)]
        for name, check in CHECKS.items()
    ]
    widgets.linked(part("table", ["Check", "Answer"], rows, left=2, kind="cv-checks"), "checks")
    if waiting and st.button("Run them all", type="primary"):
        run(waiting)


def downloads() -> None:
    content, description = launch.files()
    with st.container(horizontal=True):
        st.download_button("ONNX file", content, f"{model}.onnx", on_click="ignore")
        st.download_button(
            "Inputs and vocabulary", description, f"{model}.inputs.json", on_click="ignore"
        )


def one_check(name: str) -> None:
    result, obstacle = launch.finished(name), launch.obstacle(name)
    with opening:
        widgets.answer(
            obstacle or (result.verdict() if result else f"{label}: {CHECKS[name].question}")
        )
    if result:
        if name in ("export", "onnx-latency"):
            downloads()
        widgets.show(result.panel())
    elif not obstacle:
        if name in failures:
            widgets.error(failures[name])
        if st.button("Run this check", type="primary"):
            run([name])


st.title("Launch", anchor=False)
opening = st.container()
titles = {"all": "Every check"} | {name: check.title for name, check in CHECKS.items()}
with st.container(horizontal=True, vertical_alignment="center"):
    testing = (
        widgets.switch("Section", "tab", {"checks": "Serving shortcuts", "ab": "The A/B test"})
        == "ab"
    )
    chosen = (
        None
        if testing
        else widgets.select("Check", "check", titles, width=260, label_visibility="collapsed")
    )
if chosen is not None:
    viewer.warn()
if chosen is None:
    experiment(explorer, opening)
elif chosen == "all":
    every_check()
else:
    one_check(chosen)
