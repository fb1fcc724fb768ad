"""Everything that the doctor finds in a run."""

from dataclasses import asdict
from typing import Any

from canviz.analysis import doctor
from canviz.analysis.attention import AttentionStudy
from canviz.analysis.doctor import Finding
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.analysis.vitals import Vitals
from canviz.api.gates import Gates
from canviz.api.workspace import Workspace
from canviz.progress import Progress, silent


def findings(
    space: Workspace,
    model: str,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = silent,
) -> list[Finding]:
    """Faults first."""
    architecture, schema = space.architecture(model), space.data.schema
    recipe = space.manifest.models[model].recipe
    if broken := space.results.get(("nan", model), lambda: space.run.nan_tensors(model)):
        return [doctor.nan_finding(broken, recipe)]
    found: list[Finding] = []
    if architecture.has_gates:
        health = Gates(space, model, None, thresholds, progress).health
        found += doctor.gate_findings(health, architecture, schema, recipe, thresholds)
    if architecture.has_attention:
        study = space.summary(AttentionStudy, model, None, progress)
        found += doctor.attention_findings(study, schema, recipe, thresholds)
    vitals = space.summary(Vitals, model, None, progress)
    found += doctor.dead_unit_findings(vitals, architecture, schema, recipe, thresholds)
    return sorted(found, key=lambda finding: not finding.fault)


def remedy_lines(model: str, found: list[Finding]) -> str:
    """TOML to paste into a recipe, for the first finding: one change at a time can be judged."""
    return "\n".join([f"[models.{model}]", *found[0].remedy_lines]) if found else ""


def check(
    space: Workspace, models: list[str], thresholds: Thresholds, progress: Progress = silent
) -> dict[str, Any]:
    """What `canviz check --json` prints."""
    report = {}
    for model in models:
        found = findings(space, model, thresholds, progress)
        readable = space.architecture(model).has_gates and not space.run.nan_tensors(model)
        gates = Gates(space, model, None, thresholds, progress)
        table = gates.table() if readable else None
        report[model] = {
            "fault": any(finding.fault for finding in found),
            "verdict": gates.verdict() if readable else None,
            "gates": []
            if table is None
            else table.astype(object).where(table.notna(), None).to_dict("records"),
            "findings": [
                asdict(f) | {"advice": f.advice, "recipe": remedy_lines(model, [f])} for f in found
            ],
            "recipe": remedy_lines(model, found),
        }
    return {"thresholds": thresholds.model_dump(), "models": report}
