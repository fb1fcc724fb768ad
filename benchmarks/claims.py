"""What is often said of CAN, held against sweeps. It prints the table in docs/what-holds.md.

Usage: python -m benchmarks.claims SWEEP...
"""

import sys

import canviz
from benchmarks.common import record
from canviz.analysis.bootstrap import Estimate
from canviz.report.wording import signed
from canviz.views.sweep import Sweep


def claims(sweep: Sweep) -> dict[str, Estimate]:
    """Each as a difference in test AUC that is above zero if the claim holds."""
    trials = sweep.trials()
    lengths = trials["value"][trials["option"] == "history"].astype(int)

    def lead(option: str, value: int, weight: float = 1) -> dict[tuple, float]:
        return {("can", option, value): weight, ("din", option, value): -weight}

    def better(model: str, option: str, wanted: list[object], others: list[object]) -> Estimate:
        sides = ((wanted, 1 / len(wanted)), (others, -1 / len(others)))
        return sweep.gap({(model, option, v): weight for values, weight in sides for v in values})

    narrow = lead("width", 8, -0.5) | lead("width", 16, -0.5)
    return {
        "CAN beats DIN": sweep.gap({("can",): 1, ("din",): -1}),
        "More so on long histories": sweep.gap(
            lead("history", int(lengths.max())) | lead("history", int(lengths.min()), -1)
        ),
        "CAN fares worse against DIN at width 8 to 16": sweep.gap(lead("width", 64) | narrow),
        "2 to 4 heads beat 1": better("can", "heads", [2, 4], [1]),
        "2 to 4 heads beat 8": better("can", "heads", [2, 4], [8]),
        "Positions help": better("can", "positions", [True], [False]),
        "The residual helps": better("can", "residual", [True], [False]),
        "A low initial gate helps (0.2 against 0.5)": better("can", "gate_init", [0.2], [0.5]),
        "Several sequences beat one": better("can", "one_sequence", [False], [True]),
        "`can-fields`: temperature 0.2 beats 0.05": better(
            "can-fields", "temperature", [0.2], [0.05]
        ),
        "`can-fields`: temperature 0.2 beats 1": better("can-fields", "temperature", [0.2], [1.0]),
        "`can-fields`: its fusion beats concatenation": better(
            "can-fields", "fusion", ["product"], ["concat"]
        ),
    }


def cell(gap: Estimate) -> str:
    word = ("Inconclusive", "**Holds**", "**Fails**")[gap.sign]
    return f"{word}: {signed(gap.value, 4)} ({signed(gap.low, 4)} to {signed(gap.high, 4)})"


def main() -> None:
    sweeps = [canviz.open_sweep(folder) for folder in sys.argv[1:]]
    validation = {
        sweep.title: {
            f"{row.model} {row.option} {row.value}".strip(): [
                round(row.validation_auc, 4),
                round(row.auc, 4),
            ]
            for row in sweep.table().itertuples()
            if not (row.option and row.is_base)
        }
        for sweep in sweeps
    }
    record("sweeps_validation_and_test_auc", validation)
    found = [claims(sweep) for sweep in sweeps]
    for claim in found[0]:
        print("|", " | ".join([claim, *(cell(own[claim]) for own in found)]), "|")


if __name__ == "__main__":
    main()
