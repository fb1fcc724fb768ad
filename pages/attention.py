"""Where does attention go, and is that what moves the score?"""

from dataclasses import replace

import streamlit as st

from canviz.analysis.attention import MIN_LENGTH, relation_classes
from canviz.analysis.bootstrap import Difference
from canviz.analysis.doctor import padding_findings
from canviz.analysis.faithfulness import HIDDEN_SHARES, ORDERS
from canviz.analysis.padding import PaddingStudy
from canviz.charts import attention as charts
from canviz.report import verdicts
from canviz.report.html import part
from canviz.report.wording import count, fixed, listed, model_label, with_interval
from canviz.ui import viewer, widgets
from canviz.ui.case_links import case_list
from canviz.views.attention import Attention

explorer, models = viewer.explorer(), viewer.models()


def where_it_goes(attention: Attention) -> None:
    studies, first = attention.studies, attention.models[0]
    for column, by in zip(st.columns(2), ("relation", "recency"), strict=True):
        with column:
            widgets.chart(attention.figure(by), by)
    widgets.caption(
        f"Sequences of {MIN_LENGTH} or more behaviours, in "
        f"{count(int(studies[first].cases), 'case')}. A behaviour counts under the first "
        "relation that holds. Each behaviour type has its own attention."
    )
    widgets.section("How concentrated is it?")
    left, right = st.columns(2)
    with left:
        counts = {
            model_label(m): s.top_share_counts[attention.sequences].sum(0)
            for m, s in studies.items()
        }
        widgets.chart(charts.concentration(counts, explorer.label_colours), "concentration")
    with right:
        table = attention.table()
        rows = [
            [model_label(model), unit, fixed(length, 0), fixed(top, 0, "%"), fixed(effective, 1)]
            for model, unit, length, top, effective in table.itertuples(index=False)
        ]
        header = [
            "Model",
            "Behaviour type",
            "Mean length",
            "On the top one",
            "Effective number",
        ]
        st.html(part("table", header, rows, [explorer.colours[m] for m in table["model"]], left=2))
    widgets.section(f"Examples of {model_label(first)}'s attention")
    classes = relation_classes(explorer.data.schema)
    options = {"": "Most concentrated"} | {
        str(n): f"Most on: {name}" for n, name in enumerate(classes)
    }
    choice = widgets.select("Cases", "cases", options, width=320, label_visibility="collapsed")
    study = studies[first]
    examples = study.relation_cases[..., int(choice)] if choice else study.focused_cases
    case_list(list(dict.fromkeys(examples[attention.sequences].T.ravel()))[:6], "attention cases")


def trust(attention: Attention) -> None:
    studies, checks = attention.faithfulness, attention.checks()
    top = max(study.deletion.max() for study in studies.values())
    for column, (model, study) in zip(st.columns(len(studies)), studies.items(), strict=True):
        curves = dict(zip(ORDERS, study.deletion, strict=True))
        figure = charts.deletion_curves(
            HIDDEN_SHARES, curves, model_label(model), explorer.colours[model], top
        )
        with column:
            widgets.chart(figure, f"deletion in {model}")
    widgets.caption(
        f"Over {count(len(studies[attention.models[0]].randomised), 'case')}. "
        "Behaviours are hidden in four orders. Attention points at what matters as far as its "
        "curve rises above the random one."
    )
    measures = {
        "The most attended behaviour has the largest effect": ("top_agrees", 0, "%"),
        "The same, were attention even": ("top_agrees_by_chance", 0, "%"),
        "Rank correlation of attention with the size of the effect": (
            "correlation_with_effect",
            2,
            "f",
        ),
        "Rank correlation of effects with those of shuffled weights (near 0 is good)": (
            "correlation_with_shuffled_model",
            2,
            "f",
        ),
    }
    rows = [
        [words, *(fixed(v, digits, style) for v in checks[key])]
        for words, (key, digits, style) in measures.items()
    ]
    even = (Difference.from_array(study.even_attention).auc for study in studies.values())
    rows.append(["Change in AUC with attention made even", *map(with_interval, even)])
    st.html(part("table", ["Check", *map(model_label, studies)], rows))
    first = attention.models[0]
    title = f"Cases where {model_label(first)}'s attention and effects agree least"
    case_list(studies[first].least_faithful[:6], "unfaithful cases", title)


st.title("Attention", anchor=False)
viewer.model_with("attention")
viewer.warn(of_everything=False)
attention = explorer.attention(*models)
live = tuple(model for model in attention.models if explorer.anatomy(model).rescores)
opening = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    trusting = (
        widgets.switch("Section", "tab", {"where": "Where it goes", "trust": "Can I trust it?"})
        == "trust"
    )
    unit = None if trusting else viewer.unit(explorer.units, everything=True)
with widgets.progress() as progress:
    attention = replace(attention, unit=unit, progress=progress)
    testable = replace(attention, models=live)
    with opening:
        sentences = [] if trusting and live else [attention.verdict()]
        # The test is over all behaviour types together, so it says nothing of one.
        if live and (trusting or (attention.judged and not unit)):
            sentences.append(verdicts.faithfulness(testable.faithfulness))
        widgets.answer(*sentences)
        for model in (m for m in attention.models if not explorer.anatomy(m).own):
            study = explorer.summary(PaddingStudy, model, None, progress)
            for finding in padding_findings(study, explorer.anatomy(model)):
                widgets.notice(f"{model_label(model)}: {finding.message}")
    if attention.judged and not trusting:
        where_it_goes(attention)
    elif attention.judged and viewer.offers((live or attention.models)[0], "rescoring"):
        trust(testable)
for model in models:
    anatomy, label = explorer.anatomy(model), model_label(model)
    if reason := explorer.lacks(model, "attention", *(["rescoring"] if trusting and live else [])):
        widgets.caption(reason)
    elif not anatomy.normalised:
        widgets.caption(f"{label} has no softmax: its shares are of the weights' absolute sizes.")
    if maps := anatomy.attention_maps:
        widgets.caption(f"This page shows the mean of {label}'s attentions: {listed(list(maps))}.")
