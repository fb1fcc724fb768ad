"""Generated logs, and the runs that the benchmarks need, kept under runs/ once made."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import FOLDER
from canviz.ingest.options import Inputs
from canviz.training.recipe import load_recipe

KEPT = FOLDER.parent / "runs" / "benchmarks"


def log_table(
    events: int, users: int, items: int, types: tuple[str, ...] = ("pv", "cart", "buy")
) -> pa.Table:
    """Unsorted, with a long tail of items, each of which occurs."""
    random = np.random.default_rng(0)
    item = (random.random(events) ** 3 * items).astype(int)
    item[:items] = np.arange(items)
    shares = np.array([0.85, 0.1, 0.05][: len(types)])
    return pa.table(
        {
            "user_id": random.integers(users, size=events),
            "item_id": item,
            "category_id": item % 5_000,
            "behaviour": pa.array(types).take(
                random.choice(len(types), events, p=shares / shares.sum())
            ),
            "timestamp": 1_700_000_000 + random.integers(90 * 86_400, size=events),
        }
    )


def generated_run(name: str, events: int, users: int, items: int, **data: object) -> Path:
    """`can` and `din` at their default sizes. They are barely trained, as only speed is read."""
    from canviz.training.pipeline import train_run  # torch would count in other scripts' memory

    if not (KEPT / name).exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        log, table = KEPT / f"{name}.parquet", log_table(events, users, items, ("pv",))
        titles = pc.binary_join_element_wise("Product", table["item_id"].cast(pa.string()), " ")
        pq.write_table(table.append_column("item_name", titles), log)
        few = {"max_train_cases": 2_000, "max_validation_cases": 200}
        train_run(
            Inputs(data=log), load_recipe(None, ["can", "din"], 1, data=few | data), KEPT / name
        )
        log.unlink()
    return KEPT / name


def million_run() -> Path:
    return generated_run(
        "million", 3_000_000, 75_000, 1_000_000, test_share=0.2, max_test_cases=1_000_000
    )


def history_run(length: int) -> Path:
    return generated_run(
        f"history-{length}", 200_000, 100, 1_400, history=length, max_test_cases=500
    )
