"""One set of impressions with known histories, to be saved in the field's many shapes."""

import numpy as np
import pandas as pd

from tests.support.planted import START, as_rows

ITEMS = 120


def category(item):
    return item % 7 + 1


def slates(seed=0, users=60, visits=6):
    """A row for each visit: five items are shown, and the one that is clicked joins the history.

    Ids are small whole numbers, so that categories, ratings and types are item ids too.
    """
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        length = random.integers(1, 6)
        history = random.integers(1, ITEMS, length).tolist()
        times = (START - np.sort(random.integers(100, 10**6, length))[::-1]).tolist()
        for visit in range(visits):
            time = START + 40_000 * visit + 601 * user
            shown = random.choice(np.setdiff1d(range(1, ITEMS), history), 5, False).tolist()
            clicked = shown[random.integers(5)]
            rows.append((f"u{user}", time, history, times, shown, clicked))
            history, times = [*history, clicked], [*times, time]
    return pd.DataFrame(rows, columns=["user", "time", "history", "times", "shown", "clicked"])


def one_item_a_row(visits):
    rows = visits.explode("shown", ignore_index=True).astype({"shown": int})
    rows["label"] = (rows["shown"] == rows.pop("clicked")).astype(int)
    return rows.rename(columns={"shown": "item"})


def truth(rows):
    """The cases that `one_item_a_row` holds, as `cases_of` gives them."""
    return sorted(
        (row.user, str(row.item), row.label, tuple(map(str, row.history)))
        for row in rows.itertuples()
    )


def cases_of(result):
    splits = result.splits
    return sorted(
        (user, item, label, tuple(past for history in histories for past, _ in history))
        for part in (splits.train, splits.validation, splits.test)
        for user, item, _, label, histories in as_rows(part)
    )


def spelt(lists, separator="^"):
    return lists.map(lambda entries: separator.join(map(str, entries)))
