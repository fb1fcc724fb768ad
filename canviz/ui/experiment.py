"""The Launch page's A/B test: its size, its split and its result. They share one address."""

import re

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from canviz.abtest import LIFTS, ab_groups, ab_result, ab_size, groups_csv
from canviz.abtest.columns import ROLES
from canviz.abtest.log import read_users
from canviz.errors import InputError
from canviz.report.wording import count, quoted
from canviz.ui import access, files, widgets
from canviz.ui.flags import as_controls, role_label
from canviz.views.explorer import Explorer

SHOWN_USERS = 1_000


def experiment(explorer: Explorer, opening: DeltaGenerator) -> None:
    """Draw the chosen step, with its answer in `opening`."""
    steps = {"size": "How many users?", "split": "Who goes where?", "result": "What happened?"}
    step = widgets.switch("Step", "step", steps)
    try:
        sentence = {"size": _size, "split": _split, "result": _result}[step](explorer)
    except InputError as problem:
        with opening:
            widgets.error(as_controls(str(problem)))
    else:
        with opening:
            widgets.answer(sentence)


def _size(explorer: Explorer) -> str:
    real = explorer.about.source.negatives == "real"
    with st.container(horizontal=True):
        lifts = {f"{lift:g}": f"{100 * lift:g}%" for lift in LIFTS}
        lift = float(widgets.select("Lift to detect", "lift", lifts, default="0.02", width=160))
        rate = widgets.number("Click rate, %", "rate", None if real else 2, "The run's")
        impressions = widgets.number(
            "Impressions a user", "seen", None if real else 1, "1" if rate else "The run's"
        )
    if rate is not None and not 0.001 <= rate <= 99:
        raise InputError("“Click rate, %” takes a number from 0.001 to 99.")
    if not real:
        widgets.caption(
            "This run has no real impressions, so it has no click rate. Enter your own."
        )
    result = ab_size(lift, rate and rate / 100, impressions, run=explorer)
    widgets.show(result.panel())
    return result.verdict()


def _split(explorer: Explorer) -> str:
    with st.container(horizontal=True):
        salt = widgets.text_box("Salt", "salt", default="experiment-1", width=240)
        share = widgets.number("Groups treated, of 100", "treated", 50, width=200)
        column = ""
        if "users" in st.query_params:
            column = widgets.text_box("User", "users.user", "Work out its column", width=170)
    listed = None
    if not access.is_shared():
        listed = files.upload_box("Your own users (optional): a list, or a table", "users")
    if share not in range(101):
        raise InputError("“Groups treated, of 100” takes a whole number from 0 to 100.")
    word, treated = explorer.about.user_word, int(share or 0)
    if listed:
        users = read_users(listed, {"user": column} if column else {})
        whose = f"the {count(len(users), 'user')} in {quoted(listed.name)}"
    else:
        users = explorer.data.cases.table["user"].unique()
        whose = f"the run's {len(users):,} held-out {word}s"
    table = ab_groups(users, salt, treated)
    st.dataframe(table.head(SHOWN_USERS), hide_index=True, height=280, width=720)
    safe_salt = re.sub(r"[^\w.-]+", "_", salt)[:60]
    widgets.download(
        "As CSV", lambda: groups_csv(table), f"groups-{safe_salt}-{treated}-percent.csv"
    )
    widgets.caption(
        "The group is the first 8 bytes of the SHA-256 of salt:user, big-endian, modulo 100, "
        "so any system can compute the same. Use a new salt for each experiment."
    )
    return f"This salt puts {(table['arm'] == 'treatment').mean():.1%} of {whose} in the treatment."


def _result(explorer: Explorer) -> str:
    if access.is_shared():
        return "A shared app takes no files. Use: canviz ab result LOG"
    log = files.upload_box(
        "The experiment's log: a row for each impression, or totals by user", "log"
    )
    with st.container(horizontal=True):
        control = widgets.text_box("Control arm", "control", "Work it out", width=122)
        treated = widgets.number("Planned share treated, %", "treated", 50, width=175)
    widgets.caption("Name a column only if canviz cannot tell which it is.")
    with st.container(horizontal=True):
        named = {
            role: widgets.text_box(role_label(role), f"log.{role}", "Work it out", width=122)
            for role in ROLES
        }
    if not log:
        return "Give the log of an experiment, with a user, an arm and clicks in each row."
    told = {role: name for role, name in named.items() if name}
    with st.spinner("Reading"):
        result = ab_result(log, control or None, treated or 0, **told)
    widgets.show(result.panel())
    return result.verdict()
