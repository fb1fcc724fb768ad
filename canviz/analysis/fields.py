"""Which fields act together, and whether the links that a model weighs matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import MIN_USERS
from canviz.analysis.summary import Summary, TopCases, at_most
from canviz.analysis.thresholds import SHUT
from canviz.arrays import Array, group_sums
from canviz.capabilities import BiasSite, Capabilities, SelfAttentionSite
from canviz.data.batch import Dataset
from canviz.model import Model, Trace, built_in
from canviz.progress import Progress, silent

CASES = 3_000
EFFECT_CASES = 400
ACTIVE = 1.5  # times an even share


def field_site(capabilities: Capabilities) -> SelfAttentionSite:
    """Where the fields attend to one another, in a model that meets the need "fields"."""
    return next(site for site in capabilities.of_type(SelfAttentionSite) if site.fields)


def field_gates(trace: Trace) -> Array:
    """[cases, fields]: each field's mean gate."""
    return np.column_stack([gates.value.mean(1) for gates in trace.gates])


def active_pairs(attention: Array, gates: Array) -> Array:
    """Where a field gives another ACTIVE times an even share, and its own gate is not shut."""
    even = 1 / (attention.shape[-1] - 1)
    return np.asarray((attention >= ACTIVE * even) & (gates[..., None] >= SHUT))


@dataclass(frozen=True)
class FieldStudy(Summary):
    """Arrays are [attending field, attended field] unless said."""

    cases: Array
    users: Array
    attention: Array
    error: Array  # standard error of the mean attention, by user
    active: Array  # share of the cases
    effect: Array  # mean size of the change in logit when the link is cut
    effect_cases: Array
    bias: Array
    gate: Array  # [fields]
    top_cases: Array  # [examples, pairs]: where cutting the link moves the logit most
    top_case_effects: Array

    needs = ("fields",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, site = at_most(data, rows, CASES), field_site(model.capabilities)
        count, biases = len(site.fields), model.capabilities.of_type(BiasSite)
        batches = data.batches(rows, progress, "Reading fields")
        traces = [model.trace(batch, also=[site, *biases]) for _, batch in batches]
        attention = np.concatenate([trace.array(site).mean(1) for trace in traces])
        gates, mean = np.vstack([field_gates(trace) for trace in traces]), attention.mean(0)
        users, user = np.unique(data.cases.user_code[rows], return_inverse=True)
        by_user = group_sums((attention - mean).reshape(len(rows), -1), user, len(users))
        few, examples, sizes = at_most(data, rows, EFFECT_CASES), TopCases(count**2), []
        for cases, batch in data.batches(few, progress, "Cutting links between fields"):
            sizes.append(np.abs(built_in(model).ablate(batch, site)))
            examples.add(cases, sizes[-1].reshape(len(cases), -1))
        return cls(
            cases=np.array(len(rows)),
            users=np.array(len(users)),
            attention=mean,
            error=np.sqrt(np.square(by_user).sum(0)).reshape(mean.shape) / len(rows),
            active=active_pairs(attention, gates).mean(0),
            effect=np.concatenate(sizes).mean(0),
            effect_cases=np.array(len(few)),
            bias=traces[0].array(biases[0]) if biases else np.zeros((count, count)),
            gate=gates.mean(0),
            top_cases=examples.cases,
            top_case_effects=examples.values,
        )


def clear_shifts(first: FieldStudy, second: FieldStudy) -> Array:
    """The pairs whose attention differs between two slices, allowing for their number."""
    from scipy.special import stdtrit

    users, count = int(min(first.users, second.users)), len(first.gate)
    bar = stdtrit(users - 1, 1 - 0.025 / (count * (count - 1))) if users >= MIN_USERS else np.inf
    noise = np.hypot(first.error, second.error).clip(1e-7)
    return np.asarray(np.abs(first.attention - second.attention) > bar * noise)
