"""A case as HTML, for the app and the report."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from canviz.analysis.claims import NEGLIGIBLE
from canviz.analysis.effects import Effects
from canviz.arrays import Array
from canviz.charts.strip import css_gradient, strip_image
from canviz.ingest.example import spelt_detail
from canviz.report.html import render
from canviz.report.wording import rank_text, signed
from canviz.views import case_story
from canviz.views.case_study import CaseStudy

ROWS_PER_SEQUENCE = 100
PLAIN_ROWS = 6


def heading(
    case: CaseStudy, models: list[str], user: str, plain: bool, ranked: bool = True
) -> Markup:
    """The candidate, the outcome and each model's score and rank, under the case's sentences.

    Unless `ranked`, the sentences and ranks, which take longest, are left as room."""
    space, sentences = case.space, case_story.sentences(case, models) if ranked else None
    changed = case.edits != case.before.edits
    scores = [
        {
            "model": model,
            "colour": space.colours[model],
            "description": space.capabilities(model).description,
            "built_in": space.capabilities(model).built_in,
            "now": _standing(case, model, ranked),
            "before": _standing(case.before, model, ranked) if changed else None,
        }
        for model in models
    ]
    category, note = space.data.items["category"].iloc[case.candidate], case.facts["note"]
    return render(
        "case_heading",
        sentences=sentences,
        among=len(case.ranked_items) if space.catalogue.pooled else None,
        swapped=changed and case.candidate != case.unedited.candidate,
        name=space.item_names[case.candidate],
        category=category if isinstance(category, str) else None,
        user=user,
        moment=space.wording.moment(case.facts["time"]),
        label=None if case.edits else int(case.facts["label"]),
        note=note if isinstance(note, str) else None,
        wording=space.wording,
        scores=scores,
        plain=plain,
    )


def history_table(
    case: CaseStudy, models: list[str], order: str, mattered: bool, every_row: bool
) -> Markup:
    """A row a behaviour: each model's attention and removal effect, and the gate strip."""
    space, seen = case.space, case.batch.behaviours
    effects = [case.effects(model) for model in models]
    gated = next((model for model in models if space.capabilities(model).has_behaviour_gates), None)
    strip = None if gated is None else case.effects(gated).gate
    if gated and mattered:
        strip = case.attributions(gated).dimensions
    reach = float(np.abs(strip).max(initial=1e-9)) if mattered and strip is not None else 1.0
    key = {"effect": -np.abs(effects[0].removal), "attention": -effects[0].share}.get(order)
    ordered = case.newest_first if key is None else np.argsort(key, kind="stable")
    top_share = max(e.share.max(initial=1e-9) for e in effects)
    top_effect = max(np.abs(np.nan_to_num(e.removal)).max(initial=1e-9) for e in effects)
    digits = 3
    if top_effect < 0.01:  # long histories spread it thin
        digits = 5 if top_effect < 0.001 else 4
    editable = space.capabilities(models[0]).rescores
    columns = [_cells(case, model, top_share, top_effect, digits) for model in models]
    categories = space.data.items["category"].array.take(seen.item).to_numpy(na_value="")
    details = _spelt_details(case)
    sections = []
    for number, unit in enumerate(space.units):
        behaviours = ordered[case.batch.sequence[ordered] == number]
        shown = behaviours if every_row else behaviours[:ROWS_PER_SEQUENCE]
        rows = [
            (
                space.item_names[seen.item[i]],
                categories[i],
                details[i] if details else "",
                seen.item[i] == case.candidate,
                "added" if case.added[i] else _ago(case, i),
                [column[i] for column in columns],
                case.hiding_link([i]) if editable else None,
            )
            for i in shown.tolist()
        ]
        section = {"unit": unit, "count": len(behaviours), "rows": rows, "image": None}
        if gated and strip is not None and rows and not np.isnan(strip[shown]).any():
            heads = space.capabilities(gated).gates[0].heads
            section["image"] = strip_image(strip[shown] / reach, heads, signed=mattered)
            section["values"] = _packed(strip[shown], reach, mattered)
        sections.append(section)
    return render(
        "history",
        sections=sections,
        models=[(m, space.colours[m], space.capabilities(m)) for m in models],
        detailed=any(details),
        gated=gated,
        capabilities=space.capabilities(gated) if gated else None,
        fields=space.capabilities(gated).gates[0].fields if gated else [],
        no_gates=space.lacks(models[0], "gate heads"),
        maps=any(e.maps is not None for e in effects),
        notes=[" ".join(notes) for model in models if (notes := case.notes(model))],
        mattered=mattered,
        reach=reach,
        gradient=css_gradient(mattered),
        error=case.attributions(gated).error if gated and mattered else None,
    )


def influences(case: CaseStudy, model: str, links: bool) -> Markup:
    """The items that help and hurt most, every occurrence together, with no numbers to decode."""
    space, seen, effects = case.space, case.batch.behaviours, case.effects(model)
    reach = np.abs(effects.item_removal).max(initial=1e-9)
    sides: dict[int, list[dict[str, Any]]] = {1: [], -1: []}
    for sign, rows in sides.items():
        for index in np.argsort(-sign * effects.item_removal)[:PLAIN_ROWS]:
            effect = effects.item_removal[index]
            behaviours = np.flatnonzero(seen.item == effects.items[index])
            if sign * effect >= NEGLIGIBLE:
                rows.append(
                    {
                        "name": space.item_names[effects.items[index]],
                        "when": _occurrences(case, behaviours),
                        "width": round(100 * abs(effect) / reach),
                        "without": space.score(np.array(effects.logit - effect)),
                        "hide": case.hiding_link(behaviours.tolist()) if links else None,
                    }
                )
    return render("influences", helps=sides[1], hurts=sides[-1], wording=space.wording)


def _cells(
    case: CaseStudy, model: str, top_share: float, top_effect: float, digits: int
) -> list[tuple[Any, ...]]:
    """For each behaviour, all that the template needs for one model's two columns."""
    effects, shape = case.effects(model), case.space.capabilities(model)
    attends, rescores, colour = shape.has_attention, shape.rescores, case.space.colours[model]
    rows = zip(
        _spelt_attention(effects, shape.normalised, 2 if top_share < 0.02 else 1),
        (100 * effects.share / top_share).round().tolist(),
        effects.removal.tolist(),
        effects.disagrees.tolist(),
        (50 * np.abs(effects.removal) / top_effect).round().tolist(),
        strict=True,
    )
    return [
        (
            colour,
            shape,
            attention if attends else None,
            share,
            signed(effect, digits) if rescores else None,
            ("cv-up" if effect > 0 else "cv-down") + (" cv-apart" if disagrees else ""),
            size,
        )
        for attention, share, effect, disagrees, size in rows
    ]


def _standing(case: CaseStudy, model: str, ranked: bool) -> dict[str, Any]:
    logit, rank = case.effects(model).logit, None
    if case.space.capabilities(model).rescores:
        standing = case.standing(model)
        rank = rank_text(standing.rank, standing.exact) if ranked else "…"
    return {"logit": logit, "score": float(case.space.score(np.array(logit))), "rank": rank}


def _ago(case: CaseStudy, behaviour: int) -> str:
    seen = case.batch.behaviours
    return case.space.wording.ago(
        case.facts["time"], seen.time[behaviour], seen.position[behaviour]
    )


def _occurrences(case: CaseStudy, behaviours: Array) -> str:
    """How often one item was logged, when last, and how often it was added."""
    seen, logged = case.batch.behaviours, behaviours[~case.added[behaviours]]
    parts = [f"\u00d7{len(logged)}"] if len(logged) > 1 else []
    if len(logged):
        last = np.lexsort((seen.position[logged], -np.nan_to_num(seen.time[logged])))[0]
        parts.append(_ago(case, logged[last]))
    if added := len(behaviours) - len(logged):
        parts.append(f"{added} added" if len(behaviours) > 1 else "added")
    return ", ".join(parts)


def _spelt_details(case: CaseStudy) -> list[str]:
    """A line for each behaviour, or no lines if the run has no details."""
    return [
        ", ".join(spelt_detail(name, value) for name, value in row.items() if pd.notna(value))
        for row in case.details.to_dict("records")
    ]


def _spelt_attention(effects: Effects, normalised: bool, digits: int) -> list[str]:
    weights = effects.attention[:, None] if effects.maps is None else effects.maps
    spell = f"{{:.{digits}%}}".format if normalised else signed
    return [" / ".join(map(spell, row)) for row in weights.tolist()]


def _packed(values: Array, reach: float, both_ways: bool) -> str:
    """Two hexadecimal digits a cell, for the page's tooltips."""
    share = (values / reach + 1) / 2 if both_ways else values
    return bytes(np.round(share * 254).astype(np.uint8).tobytes()).hex()
