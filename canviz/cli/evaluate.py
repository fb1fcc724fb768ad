"""`canviz evaluate`."""

import math
import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from canviz.cli.arguments import Adapters, AsJson, ModelName, Output, RunFolder
from canviz.cli.terminal import opened, say, say_json, say_table

if TYPE_CHECKING:
    from canviz.views.comparison import Comparison
    from canviz.views.explorer import Explorer


def evaluate(
    run: RunFolder = None,
    adapter: Adapters = None,
    output: Output = None,
    model: ModelName = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model to compare it with.")
    ] = None,
    brief: Annotated[
        bool, typer.Option("--brief", help="Only the metrics: no model is run.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Each model's metrics, and two models compared: by slice, and gain beside cost."""
    explorer = opened(run, adapter, output)
    compared = bool(against) or len(explorer.pair(model)) > 1
    comparison = explorer.compare(model, against) if compared else None
    if as_json:
        full = {"comparison": comparison.to_dict()} if comparison and not brief else {}
        say_json(explorer.evaluate() | full)
        for warning in explorer.warnings:
            say(f"Warning: {warning}", error=True)
        return
    print_metrics(explorer, explorer.warnings, model, against)
    if comparison and not brief:
        _print_comparison(comparison)


def print_metrics(
    explorer: Explorer, cautions: list[str], model: str | None = None, against: str | None = None
) -> None:
    """The `cautions`, then the models' metrics beside the simple rules', and which is better."""
    for warning in cautions:
        say(f"Warning: {warning}")
    if shortfall := explorer.evaluate()["rules_verdict"]:
        say(shortfall)
    with warnings.catch_warnings(action="ignore"):  # they have just been printed
        table = explorer.metrics(rules=True)[["auc", "gauc", "log_loss"]]
    rows = [
        [name, *("" if math.isnan(value) else f"{value:.4f}" for value in metrics)]
        for name, *metrics in table.itertuples()
    ]
    say_table(["Model", "AUC", "GAUC", "Log loss"], rows)
    say(explorer.coverage())
    if len(explorer.models) > 1:
        comparison = explorer.compare(model, against)
        say(f"\n{comparison.verdict()}\n{comparison.seed_note()}")


def _print_comparison(comparison: Comparison) -> None:
    from canviz.report.wording import fixed, with_interval

    models, gaps = list(comparison.models), comparison.difference
    rows = [
        [name, with_interval(gap)]
        for name, gap in (("AUC", gaps.auc), ("GAUC", gaps.gauc), ("Log loss", gaps.log_loss))
    ]
    say_table(["", " minus ".join(models)], rows)

    say(f"\n{comparison.slice_verdict()}")
    table = comparison.slices()
    shown = table[~table.index.str.startswith("Field ") | table["better"].isin(models)]
    rows = [
        [
            name,
            f"{row['users']:,}",
            *(fixed(row[key], 4) for key in ("difference", "low", "high")),
            row["better"],
        ]
        for name, row in shown.iterrows()
    ]
    say_table(["Slice", "Users", "AUC difference", "From", "To", "Better"], rows)

    say(f"\n{comparison.cost_verdict()}")
    rows = [
        [name, *(fixed(row[model], 0 if name == "parameters" else 1) for model in models)]
        for name, row in comparison.costs().iterrows()
    ]
    rows += comparison.recipe_differences().fillna("n/a").reset_index().to_numpy().tolist()
    say_table(["Cost and recipe", *models], rows)
    for line in comparison.advice():
        say(line)
