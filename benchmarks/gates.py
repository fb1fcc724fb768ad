"""The gate verdict against plain scoring, and pricing every gate against rescoring for each."""

import tracemalloc

import numpy as np

import canviz
from benchmarks.common import milliseconds, record
from canviz.analysis.gate_ablation import SingleGateAblation
from canviz.analysis.gate_health import GateHealth
from canviz.model import score_cases

CASES = 100_000
PRICED_CASES = 10_000


def main() -> None:
    demo = canviz.open()
    data, result = demo.data, {}
    rows = np.resize(data.cases.measured, CASES)  # the demo's, repeated
    for name in ("can", "can-saturated"):
        model = demo.run.model(name)
        scoring = milliseconds(lambda m=model: score_cases(m, data, rows), 1)
        verdict = milliseconds(lambda m=model: GateHealth.measure(m, data, rows).states(), 1)
        result[name] = {
            "scoring_s": round(scoring / 1_000, 1),
            "verdict_s": round(verdict / 1_000, 1),
            "ratio": round(verdict / scoring, 2),
        }
    model, peaks = demo.run.model("can"), {}
    for count in (CASES // 10, CASES):
        tracemalloc.start()
        GateHealth.measure(model, data, rows[:count])
        peaks[count] = round(tracemalloc.get_traced_memory()[1] / 2**20, 1)
        tracemalloc.stop()
    priced, gates = rows[:PRICED_CASES], len(demo.gates().table())
    once = milliseconds(lambda: SingleGateAblation.measure(model, data, priced), 1)
    rescoring = gates * milliseconds(lambda: score_cases(model, data, priced), 3)
    result |= {
        "verdict_peak_array_mb_by_cases": peaks,
        "pricing": {
            "gates": gates,
            "one_pass_s": round(once / 1_000, 1),
            "one_scoring_times_gates_s": round(rescoring / 1_000),
            "ratio": round(rescoring / once),
        },
    }
    record("gates", result)


if __name__ == "__main__":
    main()
