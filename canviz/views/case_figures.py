"""What has been measured on a case, arranged for its charts."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.attention_heads import attention_heads
from canviz.arrays import Array
from canviz.charts import case as charts
from canviz.errors import InputError
from canviz.metrics import corrected
from canviz.report.wording import count, model_label, shortened
from canviz.views.case_study import CaseStudy

WATERFALL_STEPS = 9
ORDER_ROWS = 12


def waterfall(case: CaseStudy, model: str, by: str, plain: bool) -> go.Figure:
    """Shapley values, summed by item or category."""
    if by not in ("item", "category"):
        raise InputError(f"A waterfall is grouped by 'item' or 'category', not {by!r}.")
    space, shapley, items = case.space, case.shapley(model), case.batch.behaviours.item
    column = space.data.items["name" if by == "item" else "category"]
    names = column.iloc[items].fillna("no category").to_numpy()
    group = pd.factorize(items if by == "item" else names)[0]
    totals = np.bincount(group, shapley.values)
    # One more step is shown, rather than "1 other item".
    most = len(totals) if len(totals) == WATERFALL_STEPS + 1 else WATERFALL_STEPS
    shown, steps = np.argsort(-np.abs(totals))[:most], []
    for number in shown[np.argsort(-totals[shown])]:
        members = group == number
        times = f" \u00d7{members.sum()}" if members.sum() > 1 else ""
        if added := case.added[members].sum():
            times += f" ({added} added)" if times else " (added)"
        steps.append(charts.Step(shortened(names[members][0], 36) + times, *shapley.total(members)))
    if len(totals) > len(shown):
        label = count(len(totals) - len(shown), f"other {by}").replace("ys", "ies")
        steps.append(charts.Step(label, *shapley.total(~np.isin(group, shown))))
    start = np.array(shapley.empty_logit)
    if plain:
        start = corrected(start, space.about.source.negatives_kept)
    score = space.wording.score if plain else None
    return charts.waterfall(float(start), steps, space.colours[model], score)


def fields(case: CaseStudy, model: str) -> go.Figure:
    """Each field's share of the logit."""
    found = case.attributions(model)
    values = dict(found.fields)
    if case.space.capabilities(model).reads_history:
        values["(the history)"] = float(found.dimensions.sum())
    ordered = dict(sorted(values.items(), key=lambda entry: -entry[1]))
    return charts.signed_bars(ordered, f"{model_label(model)}: share of the logit")


def gates(case: CaseStudy, model: str, second_target: bool) -> go.Figure:
    """The gates, by behaviour."""
    gate, capabilities = case.gates(model, second_target), case.space.capabilities(model)
    site = capabilities.behaviour_gates[0]
    places = zip(site.dimension_heads, site.fields, strict=True)
    dimensions = [f"head {head + 1}, {field}" for head, field in places]
    labels = _labels(case)[case.newest_first].tolist()
    low, high = site.limits
    values = low + (high - low) * gate[case.newest_first]
    return charts.gate_heatmap(values, labels, dimensions, site.limits)


def attention_by_head(case: CaseStudy, model: str) -> go.Figure:
    """Each head's weight on each behaviour, beside what hiding that behaviour does."""
    case.space.require(model, "attention")
    maps, order = case.attention_maps(model), case.newest_first
    weights, effects = np.column_stack(list(maps.values())), case.effects(model).removal
    labels = _labels(case)[order].tolist()
    return charts.attention_by_head(weights[order], effects[order], labels, list(maps))


def whole_map(case: CaseStudy, model: str, number: int) -> go.Figure:
    """One head's attention, from each query to each key."""
    layers, heads = case.attention_layers(model), attention_heads(case.space.capabilities(model))
    if not 0 <= number < len(heads):
        raise InputError(f"There is no head {number}: they run from 0 to {len(heads) - 1}.")
    site = heads[number].site
    weight = layers[site][heads[number].number]
    tokens = _labels(case)[case.batch.sequence == site.sequence].tolist()
    if site.reader == "summary token":
        tokens.append("Summary token")
    elif site.candidate:
        tokens.append(f"Candidate: {shortened(case.space.item_names[case.candidate], 20)}")
    return charts.attention_map(weight, tokens[len(tokens) - len(weight) :], tokens)


def _labels(case: CaseStudy) -> Array:
    names = case.space.item_names[case.batch.behaviours.item]
    marks = np.where(case.added, " (added)", "")
    return np.array([shortened(n, 28) + m for n, m in zip(names, marks, strict=True)], object)


def co_action(case: CaseStudy, model: str) -> go.Figure:
    """The largest co-action terms, by order."""
    table, batch = case.co_action(model), case.batch
    # Repeats of an item in one sequence all give the same terms.
    kin = table.groupby([batch.sequence[table.index], batch.behaviours.item[table.index]])
    table = table.assign(times=kin["name"].transform("size"))[kin.cumcount() == 0]
    top = table.loc[table.filter(like="effect_").abs().sum(axis=1).nlargest(ORDER_ROWS).index]
    effects, sizes = (top.filter(like=what).to_numpy() for what in ("effect_", "size_"))
    labels = [
        shortened(name, 32) + (f" (each of {times})" if times > 1 else "")
        for name, times in zip(top["name"], top["times"], strict=True)
    ]
    return charts.order_bars(effects, sizes, labels)
