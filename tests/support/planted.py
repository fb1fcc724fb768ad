"""Generated data and models whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from canviz.data.batch import Dataset
from canviz.data.cases import Cases, Events, case_table
from canviz.data.options import DataOptions
from canviz.data.schema import Sequence
from canviz.data.splits import Attributes, Catalogue, build_datasets
from canviz.ingest.load import load
from canviz.ingest.options import Inputs, ReadOptions
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options

START = 1_700_000_000
SMALL = {"width": 16, "hidden": 16, "tower": (16, 8)}
HOSTILE_NAMES = [
    '<img src="http://127.0.0.1:9/a.png" onerror="window.hacked=1">',
    "![x](http://127.0.0.1:9/b.png) **bold** :red[x] $x$",
    "</script><script>window.hacked=1</script>",
    '=HYPERLINK("x") %{x} {{7*7}}',
    "007",
    "超市自有品牌特浓纯牛奶家庭装一升十二盒整箱礼盒装" * 3,
]


def shop_log(seed=0, users=150, items=40, events=6_000, taste=0.8):
    """Each user favours one of five categories. With `taste` 0 there is nothing to learn."""
    random = np.random.default_rng(seed)
    user = random.integers(users, size=events)
    favourite = user % 5 + 5 * random.integers(items // 5, size=events)
    popular = np.minimum(random.zipf(1.3, events), 10 * items) % items
    return pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in user],
            "item_id": np.where(random.random(events) < taste, favourite, popular).astype(str),
            "timestamp": START + 600 * np.sort(random.integers(events, size=events)),
            "behaviour": random.choice(["click", "buy"], events, p=[0.7, 0.3]),
        }
    )


def shop_items(items=40, names=None):
    number = np.arange(items)
    return pd.DataFrame(
        {
            "item_id": number,
            "name": [f"{names[n % len(names)]}" if names else f"Item {n}" for n in number],
            "category": [f"{names[n % 5]}" if names else f"Aisle {n % 5}" for n in number],
            "price": np.round(1 + number * 7 % 11 * 1.25, 2),
        }
    )


def prepared_rows(seed=0, rows=1_500, items=30):
    """The label is 1 mostly when the history holds the candidate's partner."""
    random = np.random.default_rng(seed)
    made = []
    for row in range(rows):
        item, label = int(random.integers(items)), int(random.integers(2))
        history = random.integers(items, size=random.integers(0, 7)).tolist()
        if history and random.random() < (0.8 if label else 0.1):
            history[random.integers(len(history))] = item ^ 1
        made.append(
            (label, f"u{row % 120}", f"i{item}", START + 60 * row, [f"i{h}" for h in history])
        )
    return pd.DataFrame(made, columns=["label", "user_id", "item_id", "timestamp", "history"])


def joined(rows, separator="^"):
    return rows.assign(history=rows["history"].map(separator.join))


def loaded(folder, data, items=None, users=None, test=None, read=None, **options):
    """Through the real reader. Tables are written as CSV; paths are taken as they are."""
    paths = {}
    for name, table in {"data": data, "items": items, "users": users, "test": test}.items():
        if isinstance(table, pd.DataFrame):
            table.to_csv(folder / f"{name}.csv", index=False)
        if table is not None:
            paths[name] = table if isinstance(table, Path) else folder / f"{name}.csv"
    return load(Inputs(**paths), ReadOptions(**(read or {})), DataOptions(**options), seed=0)


def as_rows(data):
    """Each case in its own ids, for comparing two readings."""
    ids, rows = data.items["id"].to_numpy(), []
    for number, case in enumerate(data.cases.table.itertuples()):
        histories = tuple(
            tuple(zip(ids[h.item], h.position.tolist(), strict=True))
            for h in data.batch(np.array([number])).histories
        )
        time = None if np.isnan(case.time) else case.time
        rows.append((case.user, ids[case.item], time, case.label, histories))
    return rows


def random_cases(seed=0, cases=60, lengths=(8, 4), items=48, shortest=0) -> Dataset:
    """Every kind of field, and histories from empty to full with shared timestamps."""
    random = np.random.default_rng(seed)
    length = np.column_stack([random.integers(shortest, n + 1, cases) for n in lengths])
    length[0] = shortest
    stop = length.cumsum().reshape(length.shape)
    time = START + np.cumsum(random.integers(2, size=stop.max())) * 3_600.0
    events = Events(random.integers(items, size=stop.max()).astype(np.int32), time)
    users = [f"u{n}" for n in random.integers(max(cases // 4, 2), size=cases)]
    label = np.arange(cases) % 2
    table = case_table(
        users, random.integers(items, size=cases), np.full(cases, 2.0 * START), label
    )
    fields = pd.DataFrame(
        {"device": random.choice(list("abc"), cases), "age": random.random(cases)}
    )
    number = np.arange(items)
    attributes = pd.DataFrame(
        {
            "category": (number % 4).astype(str),
            "tags": [f"t{n % 7}|t{n % 5 + 7}" if n % 3 else f"t{n % 7}" for n in number],
            "price": np.exp(random.permutation(number % 3) + 0.5),
        }
    )
    names = pd.DataFrame(
        {"id": number.astype(str), "name": number.astype(str), "category": attributes["category"]}
    )
    catalogue = Catalogue(
        names, Attributes(attributes, {"category": "category", "tags": "tags", "price": "number"})
    )
    made = Cases(table, fields, stop - length, stop, events)
    return build_datasets(
        [made] * 3,
        {"device": ("context", "category"), "age": ("user", "number")},
        catalogue,
        [Sequence(name=f"s{n}", limit=limit) for n, limit in enumerate(lengths)],
        np.full(items, 5),
        DataOptions(),
    )[0]


def random_model(data, seed=0, scale=0.3, **options):
    """Every tensor is random, so that no term of a formula can hide behind a zero."""
    torch.manual_seed(seed)
    ranker = model_options({"kind": "can"} | SMALL | options).build(data.schema)
    for name, tensor in ranker.state_dict().items():
        tensor.uniform_(0.5, 1.5) if name.endswith("variance") else tensor.normal_(0, scale)
    return LoadedRanker(ranker)
