"""The Launch page's A/B test: its size, its split and its result."""

import re

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from canviz.abtest import LIFTS, ab_groups, ab_result, ab_size, groups_csv
from canviz.abtest.columns import ROLES
from canviz.errors import InputError
from canviz.ui import access, widgets
from canviz.views.explorer import Explorer
from canviz.views.uploads import saved


def experiment(explorer: Explorer, opening: DeltaGenerator) -> None:
    """Draw the chosen step, with its answer in `opening`."""
    steps = {"size": "How many users?", "split": "Who goes where?", "result": "What happened?"}
    step = widgets.switch("Step", "step", steps)
    try:
        sentence = {"size": _size, "split": _split, "result": _result}[step](explorer)
    except InputError as problem:
        with opening:
            widgets.error(str(problem))
    else:
        with opening:
            widgets.answer(sentence)


def _size(explorer: Explorer) -> str:
    real = explorer.about.source.negatives == "real"
    with st.container(horizontal=True):
        lifts = {f"{lift:g}": f"{100 * lift:g}%" for lift in LIFTS}
        lift = float(widgets.select("Lift to detect", "lift", lifts, default="0.02", width=160))
        rate = st.number_input(
            "Click rate, %",
            0.001,
            99.0,
            None if real else 2.0,
            0.5,
            "%g",
            placeholder="The run's",
            width=160,
        )
        impressions = st.number_input(
            "Impressions a user",
            1.0,
            1e6,
            None if real else 1.0,
            1.0,
            "%g",
            placeholder="1" if rate else "The run's",
            width=160,
        )
    if not real:
        widgets.caption(
            "This run has no real impressions, so it has no click rate. Enter your own."
        )
    result = ab_size(lift, rate and rate / 100, impressions, run=explorer)
    widgets.show(result.panel())
    return result.verdict()


def _split(explorer: Explorer) -> str:
    with st.container(horizontal=True):
        salt = st.text_input("Salt", "experiment-1", width=240)
        # With bounds, a share outside them would stay in the box while the last good one was used.
        treated = st.number_input("Groups treated, of 100", value=50, width=200)
    table = ab_groups(explorer.data.cases.table["user"].unique(), salt, treated)
    st.dataframe(table, hide_index=True, height=280, width=720)
    safe_salt = re.sub(r"[^\w.-]+", "_", salt)[:60]
    widgets.download(
        "As CSV", lambda: groups_csv(table), f"groups-{safe_salt}-{treated}-percent.csv"
    )
    widgets.caption(
        "The group is the first 8 bytes of the SHA-256 of salt:user, big-endian, modulo 100, "
        "so any system can compute the same. Use a new salt for each experiment."
    )
    share = (table["arm"] == "treatment").mean()
    users = f"{len(table):,} held-out {explorer.about.user_word}s"
    return f"This salt puts {share:.1%} of the run's {users} in the treatment."


def _result(explorer: Explorer) -> str:
    if access.is_shared():
        return "A shared app takes no files. Use: canviz ab result LOG"
    upload = st.file_uploader("The experiment's log: a row for each impression, or totals by user")
    with st.container(horizontal=True):
        treated = st.number_input("Planned share treated, %", 1, 99, 50, width=165)
        control = st.text_input("Control arm", placeholder="Work it out", width=122)
        named = {
            role: st.text_input(f"{role.capitalize()} column", placeholder="Work it out", width=122)
            for role in ROLES
        }
    widgets.caption("These boxes stand for the command's --treated, --control and --column flags.")
    if not upload:
        return "Give the log of an experiment, with a user, an arm and clicks in each row."
    told = {role: name for role, name in named.items() if name}
    with st.spinner("Reading"):
        result = ab_result(saved(upload), control or None, treated, **told)
    widgets.show(result.panel())
    return result.verdict()
