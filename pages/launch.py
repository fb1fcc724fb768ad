"""What survives serving?"""

import streamlit as st

from canviz.launch import CHECKS
from canviz.launch.board import Board
from canviz.report.html import part
from canviz.report.panel import link
from canviz.report.wording import model_label
from canviz.ui import viewer, widgets
from canviz.ui.experiment import experiment

explorer, model = viewer.explorer(), viewer.models()[0]
launch, label = explorer.launch(model), model_label(model)
board = Board(launch, f"{explorer.fingerprint()}-{model}")


def activities() -> list[str | None]:
    return [board.activity(name) for name in CHECKS]


@st.fragment(run_every=0.5)
def redraw_on_news(drawn: list[str | None]) -> None:
    if activities() != drawn:
        st.rerun()


def status(name: str) -> str:
    if activity := board.activity(name):
        return part("text", f"{activity}…", "cv-muted")
    if failure := board.failure(name):
        return part("text", failure, "cv-error")
    if kept := board.kept(name):
        return part("text", kept.result.verdict())
    return part("text", launch.obstacle(name) or CHECKS[name].question, "cv-muted")


def every_check() -> None:
    available = launch.available()
    left = [name for name in available if not board.kept(name)]
    done, failed = len(available) - len(left), sum(bool(board.failure(name)) for name in left)
    so_far = f"{done or 'none'} {'have' if done > 1 else 'has'} been run"
    if failed:
        so_far += f"; {failed} failed"
    with opening:
        widgets.answer(
            f"{len(available)} of {len(CHECKS)} checks apply to {label} here, and "
            f"{so_far}. Each measures what one serving shortcut costs."
        )
    rows = [[link(check.title, check=name), status(name)] for name, check in CHECKS.items()]
    st.html(part("table", ["Check", "Answer"], rows, left=2, kind="cv-checks"))
    if idle := [name for name in left if not board.activity(name)]:
        st.button("Run them all", type="primary", on_click=board.start, args=(idle,))


def downloads() -> None:
    names = {"ONNX file": f"{model}.onnx", "Inputs and vocabulary": f"{model}.inputs.json"}
    with st.container(horizontal=True):
        for number, (words, name) in enumerate(names.items()):
            st.download_button(
                words,
                lambda number=number: launch.files()[number],  # type: ignore[misc]
                name,
                on_click="ignore",
            )


def one_check(name: str) -> None:
    kept, obstacle = board.kept(name), launch.obstacle(name)
    with opening:
        widgets.answer(
            obstacle or (kept.result.verdict() if kept else f"{label}: {CHECKS[name].question}")
        )
    if obstacle:
        return
    if failure := board.failure(name):
        widgets.error(failure)
    if kept:
        if name in ("export", "onnx-latency"):
            downloads()
        widgets.show(kept.result.panel())
        widgets.caption(kept.origin)
    if activity := board.activity(name):
        widgets.text(f"{activity}… You can leave this page meanwhile.")
    elif kept:
        st.button("Run it again", on_click=board.start, args=([name],))
    else:
        st.button("Run this check", type="primary", on_click=board.start, args=([name],))


st.title("Launch", anchor=False)
opening, before = st.container(), activities()
tabs = {"checks": "Serving shortcuts", "ab": "The A/B test"}
titles = {"all": "Every check"} | {name: check.title for name, check in CHECKS.items()}
with st.container(horizontal=True, vertical_alignment="center"):
    testing = widgets.switch("Section", "tab", tabs) == "ab"
    chosen = None if testing else widgets.menu("Check", "check", titles, 260)
if chosen is None:
    experiment(explorer, opening)
else:
    viewer.warn()
    if chosen == "all":
        every_check()
    else:
        one_check(chosen)
    if any(before):
        redraw_on_news(before)
