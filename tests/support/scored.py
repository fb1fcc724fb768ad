"""Recorded rows with two models' scores, whose worth is known."""

import numpy as np
import pandas as pd


def scored_rows(rows=1_500, items=400):
    """The label is a coin. `strong` all but knows it, `weak` has a hint, and no rule has either."""
    random = np.random.default_rng(0)
    label = random.integers(2, size=rows)
    return pd.DataFrame(
        {
            "label": label,
            "user_id": [f"u{row % 100}" for row in range(rows)],
            "item_id": [f"i{item}" for item in random.integers(items, size=rows)],
            "history": [[f"i{item}" for item in random.integers(items, size=3)] for _ in label],
            "strong_logit": random.normal(size=rows) + 1.5 * label,
            "weak_logit": random.normal(size=rows) + 0.5 * label,
        }
    )
