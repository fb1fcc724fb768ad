"""How long one user against some candidates takes."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.model import Model

if TYPE_CHECKING:
    from canviz.serving.export import Exported

CANDIDATES = (1, 10, 100, 1_000)
RUNS_FOR_A_TAIL = 100

Request = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """In milliseconds."""

    median: float
    p99: float  # NaN from too few runs
    runs: int


def time_requests[K](
    requests: Mapping[K, Request],
    runs: int,
    seconds: float,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[K, Timing]:
    """In turns, so that a busy moment slows all alike. Each stops after `seconds` in all."""
    taken: dict[K, list[float]] = {key: [] for key in requests}
    for request in requests.values():
        request()
    for turn in range(runs):
        for key, request in requests.items():
            if turn < 3 or sum(taken[key]) < seconds:
                began = clock()
                request()
                taken[key].append(clock() - began)
    return {
        key: Timing(
            1_000 * float(np.median(times)),
            1_000 * float(np.quantile(times, 0.99)) if len(times) >= RUNS_FOR_A_TAIL else np.nan,
            len(times),
        )
        for key, times in taken.items()
    }


def threads() -> int:
    """How many threads torch computes on."""
    import torch  # late, as the Compare page draws without it

    return torch.get_num_threads()


def typical_case(data: Dataset) -> Batch:
    """One with the median length of history."""
    rows = data.cases.measured
    by_length = rows[np.argsort(data.cases.history_length[rows], kind="stable")]
    return data.batch(by_length[[len(rows) // 2]])


def torch_request(model: Model, case: Batch, candidates: Array, reuse: bool = True) -> Request:
    """Scores `candidates` for one `case`. Unless `reuse`, the history is read again for each."""
    keep = np.ones((1, len(case.behaviours)), bool)
    score = model.score_candidates if reuse else partial(Model.score_candidates, model)
    return partial(score, case, candidates, keep)


def onnx_inputs(exported: Exported, case: Batch, candidates: Array) -> dict[str, Array]:
    """What the file takes to score `candidates` for one `case`: a row each, history and all."""
    from canviz.serving.padded import padded_arrays

    copies = case.variants(np.ones((len(candidates), len(case.behaviours)), bool), candidates)
    return padded_arrays(exported.inputs, copies)
