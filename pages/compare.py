"""Which model is better, for whom, and how sure are we?"""

from pathlib import Path

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import canviz
from canviz.report.html import part
from canviz.report.standing import beside_rules
from canviz.report.wording import fixed, model_label, quoted, shortened, signed, with_interval
from canviz.runs.trials import PLAN
from canviz.ui import access, url, viewer, widgets
from canviz.ui.case_links import open_case
from canviz.views.comparison import LATENCY_CANDIDATES, NOT_JUDGED, Comparison
from canviz.views.sweep import METHOD

MOST_SLICES = 30

explorer, models = viewer.explorer(), viewer.models()
wording, labels = explorer.wording, [model_label(model) for model in models]


def every_model() -> None:
    entries = explorer.standings()
    digits = {"auc": 4, "gauc": 4, "log_loss": 4, "parameters": 0, "training_seconds": 0}
    rows = [
        [
            entry["label"],
            entry["description"],
            *("" if entry[key] is None else fixed(entry[key], n) for key, n in digits.items()),
        ]
        for entry in entries
    ]
    header = ["Model", "What it is", "AUC", "GAUC", "Log loss", "Parameters", "Training, s"]
    st.html(part("table", header, rows, [entry["colour"] for entry in entries], left=2))
    widgets.caption(f"{wording.score_meaning} {explorer.coverage()}")


def overall(comparison: Comparison) -> None:
    table = comparison.table()
    names = {"auc": "AUC", "gauc": "GAUC", "log_loss": "Log loss (lower is better)"}
    rows = [
        [
            name,
            *(fixed(table[model][key], 4) for model in models),
            with_interval(getattr(comparison.difference, key)),
        ]
        for key, name in names.items()
    ]
    widgets.table(["Metric", *labels, " minus ".join(labels)], rows)
    seeds = "" if comparison.seeds and not explorer.doubts else comparison.seed_note()
    widgets.caption(f"{beside_rules({}, explorer.rules)} {seeds}")
    left, right = st.columns(2, gap="medium")
    with left:
        widgets.section(
            "Case by case", "A sample, and the largest disagreements. Click one to open it."
        )
        widgets.chart(comparison.figure(), "scatter", open_case)
    with right:
        against = (
            "real outcomes" if wording.score == "probability" else "this run's own mix of negatives"
        )
        if (kept := explorer.about.source.negatives_kept) < 1:
            against = f"outcomes, corrected for keeping {kept:.0%} of negatives"
        widgets.section("Calibration", f"Against {against}. On the dashed line is best.")
        widgets.chart(comparison.calibration_figure(), "calibration")
    widgets.section("Every model, and the simple rules")
    every_model()


def by_slice(comparison: Comparison) -> None:
    table = comparison.slices()
    family, won = table.index.str.partition(": ").get_level_values(0), table["better"].isin(models)
    groups = {"main": table[~family.str.startswith("Field ")], "wins": table[won]}
    groups |= {name: table[family == name] for name in family.unique() if name.startswith("Field ")}
    titles = {"main": "History, popularity and behaviour type", "wins": "Where one model wins"}
    options = {key: titles.get(key, key) for key, own in groups.items() if len(own)}
    shown = groups[
        widgets.select("Slices", "slices", options, width=340, label_visibility="collapsed")
    ]
    shown = (
        shown.loc[shown["difference"].abs().nlargest(MOST_SLICES).index]
        if len(shown) > MOST_SLICES
        else shown
    )
    links = [url.address("cases", slice=name, list="Models disagree most") for name in shown.index]
    widgets.chart(
        comparison.slice_figure(list(shown.index)), "slice gaps", lambda row: url.follow(links[row])
    )
    rows = [
        [part("link", shortened(name, 56), link), f"{row['users']:,}", *slice_cells(row)]
        for link, (name, row) in zip(links, shown.iterrows(), strict=True)
    ]
    header = ["Slice", f"{wording.user.capitalize()}s", *labels, "Difference", "Better"]
    widgets.linked(part("table", header, rows), "slice table")
    widgets.caption(
        f"Intervals are by {wording.user}, and widened so that all {table['low'].count()} hold "
        f"together 95% of the time. A slice with under 30 {wording.user}s, or under 10 cases of "
        "either outcome, has too few. Click a slice for its cases. "
        + beside_rules(explorer.aucs(models), explorer.rules)
    )


def slice_cells(row: pd.Series) -> list[str]:
    if row["better"] == "too few":
        return ["", "", "", "too few"]
    gap = f"{signed(row['difference'], 4)} ({signed(row['low'], 4)} to {signed(row['high'], 4)})"
    better = model_label(row["better"]) if row["better"] in models else "neither, detectably"
    if row["better"] == NOT_JUDGED:
        better = NOT_JUDGED
    return [fixed(row["first"], 4), fixed(row["second"], 4), gap, better]


def gain_rows(comparison: Comparison) -> list[list[str]]:
    areas = {"AUC": list(explorer.aucs(models).values())}
    if comparison.seeds:
        means = [np.mean(list(explorer.aucs(own).values())) for own in comparison.seeds.values()]
        areas = {f"Mean AUC {comparison.seed_basis}": means, "AUC with one seed each": areas["AUC"]}
    return [[name, *(fixed(area, 4) for area in pair), ""] for name, pair in areas.items()]


def headline(comparison: Comparison, tab: str) -> list[str]:
    if tab == "worth" and (comparison.seeds or explorer.doubts):
        verdicts = [comparison.cost_verdict()]  # the one pair's verdict may be the opposite
    elif explorer.doubts:
        verdicts = [comparison.verdict()]
    else:
        further = {"slices": comparison.slice_verdict, "worth": comparison.cost_verdict}
        if comparison.seeds:
            further["overall"] = comparison.seed_note
        verdicts = [comparison.verdict(), *([further[tab]()] if tab in further else [])]
    return list(filter(None, [explorer.shortfall(models), *verdicts]))


def worth(comparison: Comparison) -> None:
    for line in comparison.advice():
        widgets.text(line)
    left, right = st.columns(2, gap="large")
    with left:
        widgets.section("Gain and cost")
        names = (("Parameters", 0), ("Training, seconds", 0), ("Latency, ms", 1))
        rows = gain_rows(comparison) + [
            [name, *(fixed(row[model], digits) for model in models), fixed(row["ratio"], 2)]
            for (name, digits), (_, row) in zip(names, comparison.costs().iterrows(), strict=True)
        ]
        widgets.table(["", *labels, "Ratio"], rows)
        widgets.caption(
            f"Latency was measured just now, on this machine: the median for one {wording.user} "
            f"against {LATENCY_CANDIDATES} candidates. Training time is from where the run was "
            f"made. {beside_rules({}, explorer.rules)}"
        )
    with right:
        widgets.section("How the recipes differ")
        differences = comparison.recipe_differences().fillna("does not apply")
        if unknown := [
            label
            for model, label in zip(models, labels, strict=True)
            if not explorer.anatomy(model).own
        ]:
            widgets.text(f"canviz did not train {' or '.join(unknown)}, so it cannot tell.")
        elif differences.empty:
            widgets.text("They do not.")
        else:
            widgets.table(["Option", *labels], differences.reset_index().to_numpy().tolist())


def sweep(opening: DeltaGenerator) -> None:
    nearby = sorted(str(p.parent) for depth in ("*", "*/*") for p in Path().glob(f"{depth}/{PLAN}"))
    hint = "Choose, or type any path"
    folder = st.selectbox(
        "Sweep folder", nearby, 0 if nearby else None, placeholder=hint, accept_new_options=True
    )
    if not folder:
        with opening:
            widgets.answer("No sweep is open. A sweep varies a recipe's options, one at a time.")
        widgets.caption("To make one: canviz sweep DATA --config recipe.toml --out FOLDER")
        return
    results = canviz.open_sweep(folder)
    with opening:
        for warning in results.warnings:
            widgets.notice(warning)
        widgets.answer(f"The sweep on {quoted(results.title)}:", results.verdict())
    widgets.chart(results.figure(), "sweep")
    widgets.table(*results.spelt_table(), left=2)
    widgets.caption(METHOD)


st.title("Compare", anchor=False)
opening = st.container()
tabs = {"overall": "Overall"} | (
    {"slices": "By slice", "worth": "Is it worth it?"} if len(models) > 1 else {}
)
tab = widgets.switch("Section", "tab", tabs | ({} if access.is_shared() else {"sweep": "Sweeps"}))
if tab == "sweep":
    sweep(opening)
elif len(models) == 1:
    with opening:
        viewer.warn()
        alone = "This run has one model, so there is no other to compare it with."
        widgets.answer(*explorer.summary_sentences(), alone)
    every_model()
else:
    comparison = explorer.compare(*models)
    with opening:
        viewer.warn()
        with st.spinner("Measuring"):
            sentences = headline(comparison, tab)
        widgets.answer(*sentences)
    {"overall": overall, "slices": by_slice, "worth": worth}[tab](comparison)
