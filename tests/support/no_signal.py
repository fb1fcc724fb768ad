"""Logs in which every choice and every click is random, and the simple rules that prove it."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.support.planted import START

DAY = 86_400
KEYS = ["user_id", "item_id", "timestamp"]


def choices(random, rows=6_000, users=200, items=500, skew=0.0, basket=1, days=30):
    """Visits at random times, each to `basket` different items drawn by popularity."""
    visits = rows // basket
    share = 1 / np.arange(1, items + 1) ** skew
    if basket == 1:
        item = random.choice(items, visits, p=share / share.sum())
    else:
        item = np.argsort(random.exponential(size=(visits, items)) / share)[:, :basket].ravel()
    return pd.DataFrame(
        {
            "user_id": np.repeat(random.integers(users, size=visits), basket),
            "item_id": item,
            "timestamp": np.repeat(START + random.integers(days * DAY, size=visits), basket),
        }
    )


def followed(random, log, share, delay, **changes):
    """A share of the rows again, later by between a half and twice `delay`."""
    some = log[random.random(len(log)) < share]
    later = np.round(delay * 2 ** random.uniform(-1, 1, len(some))).astype(int)
    return some.assign(timestamp=some["timestamp"] + later, **changes)


def together(*logs):
    return pd.concat(logs, ignore_index=True)


def dates_only(log):
    return log.assign(timestamp=pd.to_datetime(log["timestamp"], unit="s").dt.strftime("%Y-%m-%d"))


def random_log(seed):
    """A log of a shape drawn from the seed, the options to read it with, and a description."""
    random = np.random.default_rng(seed)

    def pick(*values):
        return values[random.integers(len(values))]

    kind = ("plain", "twice", "labelled", "funnel", "impressions", "never again")[seed % 6]
    shape = {"users": pick(30, 200, 2_000), "items": pick(15, 100, 2_000), "skew": pick(0, 1)}
    shape["basket"] = pick(1, 1, 4, 8)
    delay, coarse = pick(0, 1, 20, 300, 1_200), random.random() < 0.25
    log = choices(random, 8_000, **shape)
    if kind == "twice":
        log = together(log, followed(random, log, pick(0.3, 1), delay))
    elif kind == "labelled":
        log["clicked"] = (random.random(len(log)) < 0.25).astype(int)
        log = together(log, followed(random, log, pick(0.3, 1), delay))
    elif kind == "funnel":
        carts = followed(random, log, 0.4, delay, behaviour="cart")
        buys = followed(random, carts, 0.5, 3 * delay, behaviour="buy")
        log = together(log.assign(behaviour="view"), carts, buys)
    elif kind == "impressions":
        shown, click = pick(("impression", "click"), ("view", "click"), ("7", "3"), ("a", "b"))
        log["behaviour"] = shown
        again = followed(random, log, pick(0, 0, 1), 1)
        log = together(log, again, followed(random, log, 0.25, delay, behaviour=click))
    elif kind == "never again":
        shape |= {"users": pick(200, 400), "items": pick(100, 2_000)}
        log = choices(random, 10_000, **shape).sort_values("timestamp")
        log = log.drop_duplicates(["user_id", "item_id"])
    options = {"negatives": pick(1, 1, 3), "test_share": 0.3}
    described = f"{kind} {shape} delay {delay}, dates only {coarse}, {options}"
    return dates_only(log) if coarse else log, options, described


def simple_rules(data):
    """Each rule's score for every case."""
    cases = data.cases
    history = data.batch(np.arange(len(cases))).behaviours
    repeat = history.item == cases.item[history.batch_index]
    recency = np.full(len(cases), -1e12)
    np.maximum.at(
        recency,
        history.batch_index[repeat],
        (history.time - cases.time[history.batch_index])[repeat],
    )
    return {
        "repeats": np.bincount(history.batch_index[repeat], minlength=len(cases)),
        "recency of the repeat": recency,
        "popularity": data.items["popularity"].to_numpy()[cases.item],
        "history length": cases.history_length,
    }


def rule_aucs(data):
    """Each rule's AUC, and its standard error if the rule knows nothing (Mann and Whitney's)."""
    label, found = data.cases.label, {}
    positives, negatives = label.sum(dtype=int), (1 - label).sum(dtype=int)
    for name, score in simple_rules(data).items():
        spread = pd.Series(score).rank(pct=True).std()  # smaller where many scores tie
        error = spread * np.sqrt(1 / positives + 1 / negatives)
        found[name] = roc_auc_score(label, score), error
    return found


def made(result, label=1):
    """The user, item and time of each case with the label, and whether its item is a repeat."""
    found = []
    for part in (result.splits.train, result.splits.validation, result.splits.test):
        cases = part.cases
        item = part.items["id"].astype(int).to_numpy()[cases.item]
        table = dict(zip(KEYS, (cases.table["user"].astype(int), item, cases.time), strict=True))
        table["repeat"] = cases.repeat_count() > 0
        found.append(pd.DataFrame(table)[cases.label == label])
    return pd.concat(found)


def keys(table):
    return set(table[KEYS].itertuples(index=False, name=None))


def separate_choices(random, **shape):
    """No user comes back to an item, so any repeat in a history is a step of the same decision."""
    return choices(random, items=5_000, **shape).drop_duplicates(KEYS[:2])
