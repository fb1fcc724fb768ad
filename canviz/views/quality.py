"""How good each model is, beside the simple rules."""

from typing import Any

import numpy as np
from markupsafe import Markup

from canviz.charts.style import RULE_COLOUR
from canviz.report import verdicts
from canviz.report.html import render
from canviz.report.panel import Writer
from canviz.report.wording import fixed, model_label
from canviz.workspace import Workspace


def evaluation(space: Workspace) -> dict[str, Any]:
    """What `canviz evaluate --json` prints."""
    cases, source, users = space.data.cases, space.about.source, space.users
    return {
        "warnings": space.warnings,
        "cases": len(cases.measured),
        "users": int(users.users),
        "users_left_out_of_gauc": int(users.users - users.users_in_gauc),
        "example_cases_left_out": len(cases) - len(cases.measured),
        "unknown_users": source.unknown_users,
        "unknown_items": source.unknown_items,
        "models": {name: e.metrics.model_dump() for name, e in space.run.models.items()},
        "rules": {
            rule.key: {"auc": rule.auc, "gauc": rule.gauc, "reversed": rule.reversed}
            for rule in space.rules
        },
        "repeat_count_rule": _repeat_count_rule(space),
        "rules_verdict": space.shortfall(space.models),
    }


def coverage(space: Workspace) -> str:
    """A sentence on the cases and users that the metrics rest on."""
    return verdicts.coverage(evaluation(space), space.wording)


def model_rows(space: Workspace) -> dict[str, dict[str, Any]]:
    """Each model's metrics, size and training time."""
    return {
        name: entry.metrics.model_dump()
        | {"parameters": entry.parameters, "training_seconds": entry.training_seconds}
        for name, entry in space.run.models.items()
    }


def standings(space: Workspace) -> list[dict[str, Any]]:
    """The models and the simple rules, each with its metrics, label, description and colour.

    The highest AUC comes first, unless the AUCs cannot judge a model.
    """
    entries = [
        row
        | {"label": model_label(name), "description": space.capabilities(name).description}
        | {"colour": space.colours[name]}
        for name, row in model_rows(space).items()
    ]
    entries += [
        dict.fromkeys(entries[0])
        | {"auc": rule.auc, "gauc": rule.gauc, "colour": RULE_COLOUR}
        | {"label": rule.name.capitalize(), "description": rule.description}
        for rule in space.rules
    ]
    return entries if space.doubts else sorted(entries, key=lambda entry: -entry["auc"])


def auc_bars(space: Workspace) -> Markup:
    """Each AUC as a bar, in plain HTML: it draws a second before any Plotly figure."""
    return render("quality", bars=standings(space), judged=not space.doubts)


def write_standings(out: Writer, space: Workspace) -> Writer:
    """The `standings` as a table."""
    entries = standings(space)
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
    out.table(header, rows, colours=[entry["colour"] for entry in entries], left=2)
    return out.caption(f"{space.wording.score_meaning} {coverage(space)}")


def _repeat_count_rule(space: Workspace) -> dict[str, float | None] | None:
    """Never reversed, and None where no history holds its candidate."""
    rules = space.rule_results
    if not rules.applies[0]:
        return None
    by_user = float(rules.gauc[0])
    return {"auc": float(rules.auc[0]), "gauc": None if np.isnan(by_user) else by_user}
