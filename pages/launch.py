"""What survives serving?"""

from functools import partial

import streamlit as st

from canviz.api.launch import CHECKS
from canviz.report.html import part
from canviz.report.wording import model_label
from canviz.ui import url, viewer, widgets
from canviz.ui.experiment import experiment
from canviz.ui.result_view import show_result

explorer, model = viewer.explorer(), viewer.models()[0]
launch, label = explorer.launch(model), model_label(model)


def run(names: list[str]) -> None:
    for name in names:
        with widgets.progress() as progress:
            progress(CHECKS[name].title, 0.05)
            explorer.launch(model, progress).check(name)
    st.rerun()


def every_check() -> None:
    waiting = [name for name in launch.available() if not launch.finished(name)]
    done = len(launch.available()) - len(waiting)
    with opening:
        widgets.answer(
            f"{len(launch.available())} of {len(CHECKS)} checks apply to {label}, and "
            f"{done or 'none'} {'have' if done > 1 else 'has'} been run. Each measures what one "
            "serving shortcut costs."
        )
    rows = [
        [
            part("link", check.title, url.address("launch", check=name)),
            part("text", result.sentence)
            if (result := launch.finished(name))
            else part("text", launch.obstacle(name) or check.question, "cv-muted"),
        ]
        for name, check in CHECKS.items()
    ]
    widgets.linked(part("table", ["Check", "Answer"], rows, left=2, kind="cv-checks"), "checks")
    if waiting and st.button("Run them all", type="primary"):
        run(waiting)


def exported(number: int) -> bytes:
    return launch.files()[number]


def one_check(name: str) -> None:
    result, obstacle = launch.finished(name), launch.obstacle(name)
    with opening:
        widgets.answer(
            obstacle or (result.sentence if result else f"{label}: {CHECKS[name].question}")
        )
    if result:
        if name == "export":
            with st.container(horizontal=True):
                for number, (words, suffix) in enumerate(
                    (("ONNX file", "onnx"), ("Inputs and vocabulary", "inputs.json"))
                ):
                    st.download_button(
                        words,
                        partial(exported, number),
                        f"{model}.{suffix}",
                        on_click="ignore",
                    )
        show_result(result, name)
    elif not obstacle and st.button("Run this check", type="primary"):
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
if chosen is None:
    experiment(explorer, opening)
elif chosen == "all":
    every_check()
else:
    one_check(chosen)
