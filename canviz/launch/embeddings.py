"""The check of a cache of embeddings."""

from functools import partial

import numpy as np
import pandas as pd

from canviz.charts.curves import Curve, setting_curves
from canviz.charts.style import NEUTRAL
from canviz.launch.subject import Subject
from canviz.report.result import Measurement
from canviz.report.verdicts import auc_change
from canviz.report.wording import count
from canviz.serving.cache import WARM_UP, Lookups, lru_hits

SHARES = (0.02, 0.1, 0.25, 0.5, 0.75, 1)  # of the ids that are looked up at all


def obstacle(subject: Subject) -> str | None:
    """Why `cache` cannot be run, if it cannot."""
    untimed = np.isnan(subject.space.data.cases.time).any()
    missing = "This replays the cases in time order, and the run has no times."
    return subject.lacks_layers() or (missing if untimed else None)


def cache(subject: Subject) -> Measurement:
    """What caches of id embeddings of several sizes hit, and what their misses cost."""
    data, lookups = subject.space.data, Lookups.of(subject.space.data)
    keys, rows = lookups.keys, subject.some_of(lookups.warm_cases)
    if not len(keys):
        return Measurement(
            "No case has an id that the model knows, so nothing is looked up.",
            pd.DataFrame(),
            None,
            "",
        )
    distinct, embeddings = np.unique(keys), subject.ranker.ranker.embeddings
    users = distinct >= data.schema.fields[0].size
    each = float(
        np.where(
            users, embeddings.bytes_per_value("user"), embeddings.bytes_per_value("item")
        ).mean()
    )
    sizes, found = sorted({max(round(share * len(distinct)), 1) for share in SHARES}), []
    for done, size in enumerate(sizes):
        subject.progress(f"Replaying through a cache of {size:,}", done / len(sizes))
        hits = lru_hits(keys, size)
        logits = [
            subject.model.score(lookups.served(batch, hits)) for _, batch in data.batches(rows)
        ]
        facts = {"ids": size, "memory_mb": size * each / 1e6, "hit_rate": lookups.hit_rate(hits)}
        found.append(facts | subject.change(rows, np.concatenate(logits)))
    table = pd.DataFrame(found)
    half = table.iloc[len(table) // 2]
    curves = [
        Curve(f"{subject.label}'s AUC", table["auc"], subject.colour),
        Curve("Hit rate", table["hit_rate"], NEUTRAL, "dot", right=True),
    ]
    return Measurement(
        f"A cache of {half['ids']:,.0f} of the {len(distinct):,} ids looked up "
        f"({half['memory_mb']:.2g} MB) hits {half['hit_rate']:.0%} of lookups, and "
        f"{auc_change(half)}.",
        table,
        partial(
            setting_curves,
            [f"{size:,}" for size in sizes],
            curves,
            "Ids in the cache",
            {"title": "AUC"},
            {"title": "Hit rate", "tickformat": ".0%", "range": [0, 1.02]},
        ),
        f"{count(int(lookups.request.max()) + 1, 'request')} of the held-out cases are replayed "
        f"in time order; the first {WARM_UP:.0%} only warm the cache. A missed id gets the "
        "vector for unknown values, and is then loaded. The cases may be a sample, or hold "
        f"invented negatives, so live traffic may hit more or less often. {subject.basis(rows)}",
    )
