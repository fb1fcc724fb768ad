"""The checks that take history away: cut short, or out of date."""

from functools import partial

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.charts.curves import Curve, setting_curves
from canviz.charts.style import NEUTRAL
from canviz.launch.subject import Subject
from canviz.metrics import auc
from canviz.report.result import Measurement
from canviz.report.verdicts import auc_change
from canviz.report.wording import duration, model_label, signed, with_interval
from canviz.serving import replay
from canviz.serving.latency import time_requests, torch_request, typical_case

TOLERATED = 0.002  # AUC
_NO_HISTORY = "Every held-out history is empty, so there is nothing to take away."


def shorter_obstacle(subject: Subject) -> str | None:
    """Why `shorter` cannot be run, if it cannot."""
    empty = not subject.space.data.cases.history_length.any()
    return subject.lacks_rescoring() or (_NO_HISTORY if empty else None)


def shorter(subject: Subject) -> Measurement:
    """What cutting the histories to each length costs."""
    data, rows = subject.space.data, subject.rows
    lengths, changes = replay.lengths_to_try(data), []
    for done, length in enumerate(lengths):
        subject.progress("Cutting histories", done / len(lengths))
        changes.append(subject.change(rows, replay.cut_logits(subject.model, data, rows, length)))
    case, items = typical_case(data), subject.space.catalogue.some(100)
    timings = time_requests(
        {n: torch_request(subject.model, replay.cut(case, n), items) for n in lengths}, 30, 0.4
    )
    table = pd.DataFrame(changes).assign(median_ms=[timing.median for timing in timings.values()])
    table.insert(0, "length", lengths)
    full, safe = table.iloc[-1], table[:-1][table["low"][:-1] > -TOLERATED]
    shown = safe.iloc[0] if len(safe) else table.iloc[-2]
    opening = "" if len(safe) else f"No cut tried is shown to cost under {TOLERATED} AUC. "
    curves = [
        _auc_curve(subject, table),
        Curve("Latency for 100 candidates", table["median_ms"], NEUTRAL, "dot", right=True),
    ]
    return Measurement(
        f"{opening}Cutting each history from {lengths[-1]} to {shown['length']:.0f} "
        f"{auc_change(shown)}. For a history of median length, 100 candidates take "
        f"{shown['median_ms']:.1f} ms against {full['median_ms']:.1f}.",
        table,
        partial(
            setting_curves,
            list(map(str, lengths)),
            curves,
            "Newest behaviours kept, of each type",
            {"title": "AUC"},
            {"title": "Milliseconds"},
        ),
        f"{subject.basis(rows)} Nothing is retrained: a model trained on shorter histories may "
        "do better.",
    )


def stale_obstacle(subject: Subject) -> str | None:
    """Why `stale` cannot be run, if it cannot."""
    space = subject.space
    timed = space.wording.clock and not np.isnan(space.data.cases.events.time).any()
    missing = "This needs a timestamp on every behaviour, and the run has none."
    return shorter_obstacle(subject) or (None if timed else missing)


def stale(subject: Subject) -> Measurement:
    """What it costs when the newest behaviours arrive late."""
    space, rows, label = subject.space, subject.rows, subject.space.data.cases.label
    recipes = {name: member.recipe for name, member in space.run.models.items()}
    kind = space.capabilities(subject.name).kind
    hardened = [
        n
        for n, r in recipes.items()
        if r.get("random_delay") and r["kind"] == kind and n != subject.name
    ]
    logits = {name: _by_delay(subject, name) for name in (subject.name, *hardened)}
    age = replay.freshness(space.data)[rows]
    table = pd.DataFrame(
        {"model": name, "delay_seconds": delay, "cases_affected": (age < delay).mean()}
        | subject.change(rows, logits)
        for name, by_delay in logits.items()
        for delay, logits in zip(replay.DELAYS, by_delay, strict=True)
    )
    delays = table[table["model"] == subject.name].set_index("delay_seconds")
    longest = replay.DELAYS[-1]
    sentence = (
        f"For {subject.label}, a delay of 5 minutes {_effect(delays.loc[300])}, and one of a day "
        f"{_effect(delays.loc[longest])}."
    )
    for name in hardened:
        gap = subject.gap(rows, logits[name][-1], logits[subject.name][-1])
        # The gap is between two models, so it need not be a loss recovered.
        verb = {1: "does better", 0: "is not detectably different", -1: "does worse"}[gap.sign]
        how = "random delay"
        if recipes[name].get("feature_age"):
            how += " and the feature-age input"
        fresh = subject.gap(rows, logits[name][0], logits[subject.name][0])
        sentence += (
            f" At a day, {model_label(name)}, trained with {how}, {verb}: {with_interval(gap)}, "
            f"against {signed(fresh.value, 4)} with no delay."
        )
    curves = [_auc_curve(subject, delays)] + [
        Curve(
            model_label(name),
            [auc(label[rows], each) for each in logits[name]],
            space.colours[name],
        )
        for name in hardened
    ]
    offered = bool(recipes[subject.name]) and not (
        hardened or recipes[subject.name].get("random_delay")
    )
    return Measurement(
        sentence,
        table,
        partial(
            setting_curves,
            [duration(delay) for delay in replay.DELAYS],
            curves,
            "Delay",
            {"title": "AUC"},
        ),
        f"{subject.basis(rows)} Behaviours newer than the delay are hidden, and no older ones take "
        f"their place. Changes are from {subject.label} with no delay.",
        _hardening(kind, space.capabilities(subject.name).has_gates) if offered else "",
    )


def _effect(delay: pd.Series) -> str:
    """Times that are whole days, say, cannot show that a short delay is harmless."""
    if not delay["cases_affected"] and not delay["auc_change"]:
        return "cannot be judged (no case has a behaviour logged that recently)"
    return auc_change(delay)


def _by_delay(subject: Subject, name: str) -> list[Array]:
    run, found = subject.space.run, []
    reads_age = bool(run.models[name].recipe.get("feature_age"))
    for done, delay in enumerate(replay.DELAYS):
        subject.progress(f"Replaying {model_label(name)} with delays", done / len(replay.DELAYS))
        fresh = run.logits[name][subject.rows]
        found.append(
            replay.stale_logits(run.model(name), run.data, subject.rows, fresh, delay, reads_age)
        )
    return found


def _hardening(kind: str, gated: bool) -> str:
    delayed = f"random_delay = {replay.DELAYS[-1]}"
    aged = f"\n\n[models.{kind}-aged]\n{delayed}\nfeature_age = true"
    recipe = f"[models.{kind}]\n\n[models.{kind}-delayed]\n{delayed}"
    return recipe + aged if gated else recipe


def _auc_curve(subject: Subject, table: pd.DataFrame) -> Curve:
    """With the interval of each change drawn around it."""
    base = table["auc"] - table["auc_change"]
    return Curve(
        subject.label,
        table["auc"],
        subject.colour,
        low=base + table["low"],
        high=base + table["high"],
    )
