"""Everything that the doctor finds in a run."""

from dataclasses import asdict, dataclass, field
from typing import Any

from canviz.analysis import doctor
from canviz.analysis.attention import MIN_SEQUENCES, AttentionStudy
from canviz.analysis.dead_units import DeadUnits, behaviours_shown
from canviz.analysis.doctor import Finding
from canviz.analysis.gate_health import MIN_BEHAVIOURS, GateHealth
from canviz.analysis.padding import PaddingStudy
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.arrays import Array
from canviz.capabilities import HiddenSite, Need
from canviz.progress import Progress, silent
from canviz.report import verdicts
from canviz.report.wording import listed, model_label, quoted
from canviz.views.gates import Gates
from canviz.workspace import Workspace


@dataclass(frozen=True)
class Scope:
    """What a model's findings cover. An absence of findings vouches for nothing else."""

    sought: list[str] = field(default_factory=list)  # the faults looked for, each in a few words
    gaps: list[str] = field(default_factory=list)  # a sentence on each part that was not judged


def findings(
    space: Workspace,
    model: str,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = silent,
) -> list[Finding]:
    """Faults first."""
    member, schema = space.run.models[model], space.data.schema
    capabilities, recipe = member.capabilities, member.recipe
    if broken := member.nan_tensors():
        return [doctor.nan_finding(broken, recipe)]
    found: list[Finding] = []
    if capabilities.has_gates:
        health = Gates(space, progress, model, None, thresholds).health
        found += doctor.gate_findings(health, capabilities, recipe, thresholds)
    if capabilities.has_attention:
        study = space.summary(AttentionStudy, model, None, progress)
        found += doctor.attention_findings(study, schema, recipe, thresholds)
    if capabilities.has_attention and not capabilities.built_in:
        found += doctor.padding_findings(
            space.summary(PaddingStudy, model, None, progress), capabilities
        )
    if not capabilities.lacks("hidden units"):
        dead_units = space.summary(DeadUnits, model, None, progress)
        shown = _behaviours_shown(space)
        found += doctor.dead_unit_findings(dead_units, shown, capabilities, recipe, thresholds)
    if not space.doubts:
        found += doctor.chance_findings(member.metrics.auc)
    return sorted(found, key=lambda finding: not finding.fault)


def scope(space: Workspace, model: str, progress: Progress = silent) -> Scope:
    """Which of a model's parts its `findings` could judge on this run's cases, and which not."""
    capabilities, label, covered = space.capabilities(model), model_label(model), Scope()
    if space.run.models[model].nan_tensors():
        return Scope(["NaN weights"], [f"With such weights, nothing else in {label} was judged."])
    if capabilities.has_gates:
        health = space.summary(GateHealth, model, None, progress)
        if health.judged.any():
            covered.sought.append(
                "stuck or unmoved gates" if capabilities.built_in else "stuck gates"
            )
        if reason := verdicts.unjudged_gates(health, capabilities):
            which = "Some of " if health.judged.any() else ""
            covered.gaps.append(f"{which}{label}'s gates were not judged: {reason}.")
    if capabilities.has_attention:
        long = space.summary(AttentionStudy, model, None, progress).sequences
        if long.max() >= MIN_SEQUENCES:
            covered.sought.append("collapsed attention")
        if not capabilities.built_in and _behaviours_shown(space).any():
            covered.sought.append("attention on padding")
        covered.gaps.extend(
            f"{label}'s attention over {quoted(unit)} was not judged: "
            f"{verdicts.few_sequences(int(sequences))}."
            for unit, sequences in zip(space.units, long, strict=True)
            if sequences < MIN_SEQUENCES
        )
    if not capabilities.lacks("hidden units"):
        if unlit := _unlit_layers(space, model, space.summary(DeadUnits, model, None, progress)):
            covered.gaps.append(
                f"Too few cases reach {listed(unlit)} in {label} to look for dead units there."
            )
        else:
            covered.sought.append("dead layers")
    if capabilities.built_in:
        covered.sought.append("NaN weights")
    else:
        needs: list[Need] = ["gates", "attention"] if capabilities.reads_history else ["gates"]
        covered.gaps.extend(filter(None, [space.lacks(model, need) for need in needs]))
    return covered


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
        readable = space.capabilities(model).has_gates and not space.run.models[model].nan_tensors()
        gates = Gates(space, progress, model, None, thresholds)
        table = gates.table() if readable else None
        report[model] = {
            "fault": any(finding.fault for finding in found),
            "verdict": gates.verdict() if readable else None,
            "not_checked": " ".join(scope(space, model, progress).gaps) or None,
            "gates": []
            if table is None
            else table.astype(object).where(table.notna(), None).to_dict("records"),
            "findings": [
                asdict(f) | {"advice": f.advice, "recipe": remedy_lines(model, [f])} for f in found
            ],
            "recipe": remedy_lines(model, found),
        }
    return {"warnings": space.warnings, "thresholds": thresholds.model_dump(), "models": report}


def _behaviours_shown(space: Workspace) -> Array:
    return space.results.get("behaviours shown", lambda: behaviours_shown(space.data))


def _unlit_layers(space: Workspace, model: str, dead_units: DeadUnits) -> list[str]:
    """The layers that saw too little for a silent unit to be called dead."""
    unlit = []
    for site in space.capabilities(model).of_type(HiddenSite):
        if site.sequence is None and dead_units.cases < MIN_BEHAVIOURS:
            unlit.append(f"the {site.part}")
        elif site.sequence is not None and _behaviours_shown(space)[site.sequence] < MIN_BEHAVIOURS:
            unlit.append(f"the {quoted(site.scope)} unit")
    return sorted(set(unlit), key=lambda layer: layer.endswith(" unit"))
