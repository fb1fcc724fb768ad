"""Everything that the doctor finds in a run."""

from dataclasses import asdict
from typing import Any

from canviz.analysis import doctor
from canviz.analysis.attention import AttentionStudy
from canviz.analysis.doctor import Finding
from canviz.analysis.padding import PaddingStudy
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
    member, schema = space.run.members[model], space.data.schema
    anatomy, recipe = member.anatomy, member.recipe
    if broken := member.nan_tensors():
        return [doctor.nan_finding(broken, recipe)]
    found: list[Finding] = []
    if anatomy.has_gates:
        health = Gates(space, model, None, thresholds, progress).health
        found += doctor.gate_findings(health, anatomy, recipe, thresholds)
    if anatomy.has_attention:
        study = space.summary(AttentionStudy, model, None, progress)
        found += doctor.attention_findings(study, schema, recipe, thresholds)
    if anatomy.has_attention and not anatomy.own:
        found += doctor.padding_findings(
            space.summary(PaddingStudy, model, None, progress), anatomy
        )
    if anatomy.own:
        vitals = space.summary(Vitals, model, None, progress)
        found += doctor.dead_unit_findings(vitals, anatomy, schema, recipe, thresholds)
    found += doctor.chance_findings(member.metrics.auc)
    return sorted(found, key=lambda finding: not finding.fault)


def remedy_lines(model: str, found: list[Finding]) -> str:
    """TOML to paste into a recipe, for the first finding: one change at a time can be judged."""
    return (
        "\n".join([f"[models.{model}]", *found[0].remedy_lines])
        if found and found[0].remedy
        else ""
    )


def check(
    space: Workspace, models: list[str], thresholds: Thresholds, progress: Progress = silent
) -> dict[str, Any]:
    """What `canviz check --json` prints."""
    report = {}
    for model in models:
        found = findings(space, model, thresholds, progress)
        readable = space.anatomy(model).has_gates and not space.run.members[model].nan_tensors()
        gates = Gates(space, model, None, thresholds, progress)
        table = gates.table() if readable else None
        report[model] = {
            "fault": any(finding.fault for finding in found),
            "verdict": gates.verdict() if readable else None,
            "not_checked": None
            if space.anatomy(model).own
            else space.lacks(model, "gates", "attention"),
            "gates": []
            if table is None
            else table.astype(object).where(table.notna(), None).to_dict("records"),
            "findings": [
                asdict(f) | {"advice": f.advice, "recipe": remedy_lines(model, [f])} for f in found
            ],
            "recipe": remedy_lines(model, found),
        }
    return {"thresholds": thresholds.model_dump(), "models": report}
