"""One case's gates, other than those that its history's table shows."""

import numpy as np
import pandas as pd

from canviz.capabilities import UNLABELLED, GateSite
from canviz.charts import case as charts
from canviz.charts.fields import gate_bars
from canviz.report.panel import Writer, link
from canviz.report.wording import model_label, quoted, shortened
from canviz.views.case_study import CaseStudy

MOST_BARS = 24


def gate_values(case: CaseStudy, model: str) -> pd.DataFrame:
    """A row a gate, with its value in its own range: for a behaviour's gate, the mean."""
    sites = case.space.capabilities(model).gates
    return pd.concat(
        pd.DataFrame(
            {
                "unit": site.scope,
                "dimension": np.arange(site.width),
                "field": site.fields,
                "value": pd.DataFrame(values).mean(),
            }
        )
        for site, values in zip(sites, case.all_gates(model), strict=True)
    ).reset_index(drop=True)


def write_gates(out: Writer, case: CaseStudy, models: list[str]) -> None:
    """A chart for each site of gates, two to a row."""
    for model in models:
        capabilities = case.space.capabilities(model)
        sites = list(zip(capabilities.gates, case.all_gates(model), strict=True))
        for number, (site, values) in enumerate(sites[len(capabilities.behaviour_gates) :]):
            if number % 2 == 0:
                columns = out.columns(2, "medium")
            column, key = columns[number % 2], f"{site.name} of {model}"
            column.section(f"{model_label(model)}: {quoted(site.scope)}", _about(site))
            if site.sequence is None and site.width <= MOST_BARS:
                figure = gate_bars(values[0], _names(site), case.space.colours[model], "Value")
            elif len(values):
                items = case.batch.histories[site.sequence or 0].item[::-1]
                rows = [shortened(name, 28) for name in case.space.item_names[items]]
                rows = ["This case"] if site.sequence is None else rows
                figure = charts.gate_heatmap(values[::-1], rows, _names(site), site.limits)
            else:
                column.text("The history is empty, so these gates saw nothing.")
                continue
            every_case = link("Over all cases", "gates", model=model, unit=site.scope)
            column.chart(figure, key).html(every_case, f"link to {key}")


def _about(site: GateSite) -> str:
    tasks = f", for {' and '.join(site.tasks)}" if site.tasks else ""
    if site.experts:
        return f"The weight that this router gives each expert{tasks}."
    top = f"{site.limits[1]:g} is fully open" if site.bounded else "there is no upper limit"
    return f"Gates{tasks}: {site.limits[0]:g} is shut, and {top}."


def _names(site: GateSite) -> list[str]:
    if len(set(site.fields)) == site.width and UNLABELLED not in site.fields:
        return list(site.fields)
    return [f"{n}" if f == UNLABELLED else f"{n}: {f}" for n, f in enumerate(site.fields)]
