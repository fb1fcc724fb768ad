"""AUC, GAUC, log loss and calibration."""

import numpy as np
import pandas as pd

from canviz.arrays import Array, sigmoid


def group_aucs(label: Array, score: Array, group: Array) -> tuple[Array, Array]:
    """The AUC and case count of each group with both outcomes. A tie counts a half."""
    rank = pd.Series(score).groupby(group).rank().to_numpy()
    cases, positives = np.bincount(group), np.bincount(group, label)
    pairs = positives * (cases - positives)
    wins = np.bincount(group, rank * label) - positives * (positives + 1) / 2
    return wins[pairs > 0] / pairs[pairs > 0], cases[pairs > 0]


def auc(label: Array, score: Array) -> float:
    """NaN when only one outcome is present."""
    return gauc(label, score, np.zeros(len(label), int))


def gauc(label: Array, score: Array, user: Array) -> float:
    """Per-user AUC weighted by cases, leaving out users with one outcome."""
    aucs, cases = group_aucs(label, score, user)
    return float(np.average(aucs, weights=cases)) if len(aucs) else float("nan")


def losses(label: Array, logit: Array) -> Array:
    return np.asarray(np.logaddexp(0.0, np.where(label == 1, -logit, logit).astype(np.float64)))


def log_loss(label: Array, logit: Array) -> float:
    return float(losses(label, logit).mean())


def corrected(logit: Array, negatives_kept: float) -> Array:
    """Undo the down-sampling of negatives: q = p / (p + (1 - p) / w), on the logit scale."""
    return np.asarray(logit + np.log(negatives_kept))


def calibration(label: Array, logit: Array, negatives_kept: float = 1.0) -> pd.DataFrame:
    """Mean prediction against observed rate in up to ten bins of equal size."""
    predicted = sigmoid(corrected(logit, negatives_kept))
    weight = np.where(label == 1, 1.0, 1 / negatives_kept)
    bins = np.array_split(np.argsort(logit), np.clip(len(label) // 20, 1, 10))
    return pd.DataFrame(
        {
            "predicted": np.average(predicted[rows], weights=weight[rows]),
            "observed": np.average(label[rows], weights=weight[rows]),
            "cases": len(rows),
        }
        for rows in bins
    )
