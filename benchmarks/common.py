"""Timing, and the results file."""

import json
import os
import platform
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
RESULTS = FOLDER / "results.json"
PEER_PYTHON = os.environ.get("PEER_PYTHON", str(FOLDER.parent / ".venv-peers" / "bin" / "python"))


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one run to warm up."""
    work()
    taken = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return round(1_000 * statistics.median(taken), 2)


def peer(script: str, *arguments: object) -> Any:
    """Run one of peers/ in their environment, and read the JSON on its last line."""
    command = [PEER_PYTHON, str(FOLDER / "peers" / script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def record(name: str, result: object) -> None:
    print(json.dumps({name: result}, indent=1))
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {"machine": f"{os.cpu_count()} cores, {platform.machine()}", name: result}
    RESULTS.write_text(json.dumps(dict(sorted(results.items())), indent=1) + "\n")
