"""The context fields that a date provides."""

import numpy as np
import pandas as pd

from canviz.arrays import Array

CLOCK_FIELDS = ("weekday", "hour")
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_THURSDAY = 3  # 1 January 1970


def clock_fields(seconds: Array) -> dict[str, pd.Categorical]:
    known = np.isfinite(seconds)
    hours = (np.where(known, seconds, 0) // 3_600).astype(np.int32)
    weekday = np.where(known, (hours // 24 + _THURSDAY) % 7, -1)
    hour = np.where(known, hours % 24, -1)
    return {
        "weekday": pd.Categorical.from_codes(weekday, _WEEKDAYS),
        "hour": pd.Categorical.from_codes(hour, [f"{number:02}" for number in range(24)]),
    }
