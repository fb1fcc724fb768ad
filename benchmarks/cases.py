"""From a log to cases: time and peak memory as the log grows."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.common import peer, record
from benchmarks.generated import log_table
from canviz.data.options import DataOptions
from canviz.ingest.load import load
from canviz.ingest.options import Inputs, ReadOptions

RUNS = (
    (1_000_000, "csv", "default"),
    (10_000_000, "csv", "default"),
    (10_000_000, "parquet", "default"),
    (10_000_000, "csv", "every-event"),
)


def write_log(path: Path, events: int, each: int, *types: tuple[str, ...]) -> None:
    table = log_table(events, events // each, events // 20, *types)
    if path.suffix == ".parquet":
        times = table["timestamp"].cast(pa.timestamp("s"))
        table = table.drop_columns("timestamp").append_column("timestamp", times)
        pyarrow.parquet.write_table(table, path)
    else:
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def measure(path: Path, mode: str) -> None:
    limits = ("max_train_cases", "max_validation_cases", "max_test_cases")
    options = DataOptions(**dict.fromkeys(limits, 10**9) if mode == "every-event" else {})
    began, cpu_began = time.perf_counter(), time.process_time()
    splits = load(Inputs(data=path), ReadOptions(), options, seed=0).splits
    seconds = round(time.perf_counter() - began, 2)
    cpu = round(time.process_time() - cpu_began, 2)
    cases = sum(len(part.cases) for part in (splits.train, splits.validation, splits.test))
    # Linux's own high-water mark: getrusage would count the parent's memory too.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1_024
    print(json.dumps({"cases": cases, "seconds": seconds, "cpu_seconds": cpu, "peak_mb": peak}))


def apart(path: Path, mode: str) -> dict[str, float]:
    """In a process of its own, whose peak memory is this work's."""
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "benchmarks.cases", path, mode])
    )


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for events, kind, mode in RUNS:
            path = Path(folder) / f"{events}.{kind}"
            if not path.exists():
                write_log(path, events, 100)
            results.append({"events": events, "format": kind, "mode": mode} | apart(path, mode))
        for events in (20_000, 200_000, 1_000_000):
            # The peer stops at a user's 50th event, so with 40 each both make nearly every case.
            write_log(path := Path(folder) / "peer.csv", events, 40, ("pv",))
            ours, theirs = apart(path, "every-event"), peer("speed.py", "cases", path)
            ratio = round(theirs["seconds"] / ours["seconds"], 1)
            results.append(
                {"events": events, "canviz": ours, "torch-rechub": theirs, "ratio": ratio}
            )
    record("cases", results)


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2]) if len(sys.argv) > 1 else main()
