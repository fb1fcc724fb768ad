"""The Case page's sections on what is inside one kind of model."""

from collections.abc import Callable

import streamlit as st

from canviz.anatomy import Need
from canviz.data.cases import SECOND_LABEL
from canviz.report.html import part
from canviz.report.wording import fixed, model_label, quoted, signed
from canviz.ui import url, viewer, widgets
from canviz.views.case import Case
from canviz.views.explorer import Explorer


def fields_and_heads(case: Case, models: list[str]) -> None:
    space = case.space
    widgets.section("Fields", "Integrated Gradients, from a case whose embeddings are all zero.")
    for column, model in zip(st.columns(len(models)), models, strict=True):
        with column:
            if viewer.offers(model, "rescoring", "layers"):
                _fields(case, model)
    for model in _having(case, models, "heads", "rescoring"):
        widgets.section(
            f"{model_label(model)}'s heads",
            "What the logit loses when one head is shut. These do not add up.",
        )
        effects, units = case.head_effects(model), space.anatomy(model).unit_names
        header = ["Behaviour type", *(f"Head {head + 1}" for head in range(effects.shape[1]))]
        rows = [[u, *(signed(e, 3) for e in row)] for u, row in zip(units, effects, strict=True)]
        widgets.table(header, rows)


def co_action(case: Case, models: list[str]) -> None:
    for model in _having(case, models, "co-action"):
        widgets.section(
            f"{model_label(model)}: what each behaviour adds, by order",
            "Each behaviour's embedding is raised to three powers, and each goes through a tiny "
            "network whose weights the candidate supplies. A bar is measured by taking that one "
            "term out of the sum. The behaviours with the largest are shown.",
        )
        if len(case.batch.behaviours):
            widgets.chart(case.co_action_figure(model), f"co-action of {model}")
        else:
            widgets.text("The history is empty, so the sum is zero.")


def both_targets(case: Case, models: list[str]) -> None:
    for model in _having(case, models, "second target"):
        target = case.space.data.schema.second_target
        assert target
        predicted, seen = fixed(case.second_target(model), 3), case.facts[SECOND_LABEL]
        outcome = "" if case.edits or seen != seen else f"; it was {seen:g}"
        titles = {
            False: f"{model_label(model)}'s gates for “{case.space.wording.action}”",
            True: f"For {quoted(target.name)}: it predicts {predicted}{outcome}",
        }
        for column, (second, title) in zip(st.columns(2), titles.items(), strict=True):
            with column:
                widgets.section(title)
                widgets.chart(case.gate_figure(model, second), f"target {second} of {model}")


SECTIONS: dict[str, tuple[str, tuple[Need, ...], Callable[[Case, list[str]], None]]] = {
    "fields": ("Fields and heads", (), fields_and_heads),
    "co-action": ("Co-action", ("co-action",), co_action),
    "targets": ("Both targets", ("second target",), both_targets),
}


def sections(explorer: Explorer, models: list[str]) -> dict[str, str]:
    """The titles of those that apply to either model."""
    return {
        key: title
        for key, (title, needs, _) in SECTIONS.items()
        if any(not explorer.lacks(model, *needs) for model in models)
    }


def _having(case: Case, models: list[str], *needs: Need) -> list[str]:
    return [model for model in models if not case.space.lacks(model, *needs)]


def _fields(case: Case, model: str) -> None:
    with st.spinner("Integrating gradients"):
        found = case.attributions(model)
    widgets.chart(case.field_figure(model), f"fields of {model}")
    widgets.caption(
        f"Baseline logit {signed(found.baseline_logit)}; convergence error "
        f"{signed(found.error, 4)}."
    )
    if case.space.anatomy(model).attended_fields:
        address = url.address("fields", model=model, tab="case", case=case.number)
        widgets.linked(part("link", "Which fields act together here", address), f"pairs of {model}")
