"""1,000 bootstrap rounds over users, against the loop that one would write with scikit-learn."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import milliseconds, record
from canviz.analysis.bootstrap import ROUNDS, paired_difference

LOOP_ROUNDS = 50  # timed, and scaled up


def one_size(cases: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    label, user = random.integers(2, size=cases), random.integers(cases // 10, size=cases)
    first, second = (label + random.normal(size=cases) for _ in range(2))

    def loop() -> None:
        """AUC alone: canviz does GAUC and log loss too."""
        for _ in range(LOOP_ROUNDS):
            weight = np.bincount(random.integers(cases // 10, size=cases // 10), None, cases // 10)[
                user
            ]
            for score in (first, second):
                roc_auc_score(label, score, sample_weight=weight)

    ours = milliseconds(lambda: paired_difference(label, user, first, second), 3) / 1_000
    theirs = milliseconds(loop, 1) * ROUNDS / LOOP_ROUNDS / 1_000
    return {
        "canviz_s": round(ours, 2),
        "scikit_learn_s": round(theirs, 1),
        "ratio": round(theirs / ours, 1),
    }


if __name__ == "__main__":
    record("bootstrap", {cases: one_size(cases) for cases in (10_000, 100_000)})
