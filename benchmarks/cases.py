"""From a CSV log to cases: time and peak memory as the log grows."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import record
from canviz.data.options import DataOptions
from canviz.ingest.load import load
from canviz.ingest.options import Inputs, ReadOptions

RUNS = (
    (1_000_000, "default"),
    (3_000_000, "default"),
    (10_000_000, "default"),
    (10_000_000, "every-event"),
    (10_000_000, "a-tenth-of-users"),
)


def write_log(path: Path, events: int) -> None:
    """Unsorted, with 100 events a user and a long tail of items."""
    random = np.random.default_rng(0)
    item = (random.random(events) ** 3 * events / 20).astype(int)
    columns = {
        "user_id": random.integers(events // 100, size=events),
        "item_id": item,
        "category_id": item % 5_000,
        "behaviour": pa.array(["pv", "cart", "buy"]).take(
            random.choice(3, events, p=[0.85, 0.1, 0.05])
        ),
        "timestamp": 1_700_000_000 + random.integers(90 * 86_400, size=events),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def measure(path: Path, mode: str) -> None:
    limits = ("max_train_cases", "max_validation_cases", "max_test_cases")
    options = DataOptions(**dict.fromkeys(limits, 10**9) if mode == "every-event" else {})
    read = ReadOptions(sample_users=0.1 if mode == "a-tenth-of-users" else 1)
    began = time.perf_counter()
    splits = load(Inputs(data=path), read, options, seed=0).splits
    seconds = round(time.perf_counter() - began, 1)
    cases = sum(len(part.cases) for part in (splits.train, splits.validation, splits.test))
    # Linux's own high-water mark: getrusage would count the parent's memory too.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1_024
    print(json.dumps({"cases": cases, "seconds": seconds, "peak_mb": peak}))


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for events, mode in RUNS:
            path = Path(folder) / f"{events}.csv"
            if not path.exists():
                write_log(path, events)
            printed = subprocess.check_output(
                [sys.executable, "-m", "benchmarks.cases", path, mode]
            )
            results.append({"events": events, "mode": mode} | json.loads(printed))
    record("cases", results)


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2]) if len(sys.argv) > 1 else main()
