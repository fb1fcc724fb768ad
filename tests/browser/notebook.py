"""An interactive session that serves one kind of run after another, and then waits for a line.

Usage: notebook.py PORT RUN...
"""

import sys
from dataclasses import replace

import canviz
from canviz.model import score_cases
from canviz.runs.run import Run
from canviz.views.explorer import Explorer
from tests.support.own_model import OwnCan, opened, own_rows, recording
from tests.support.wired_heads import DATA, wired


def named_heads(donor):
    model = wired({0: "category", 2: "price"})
    logits = score_cases(model, DATA, DATA.cases.measured)
    info = replace(
        donor.run.models["can"], capabilities=model.capabilities, logits=logits, load=lambda: model
    )
    return Explorer(Run(donor.about, DATA, {"can": info}))


if __name__ == "__main__":
    sys.ps1, own_main = ">>> ", sys.modules["__main__"]
    runs = [canviz.open(folder) for folder in sys.argv[2:]]
    recorded = canviz.open(canviz.recorded(recording(OwnCan(), own_rows())))
    for run in (*runs, opened(name="mine"), recorded, named_heads(runs[0])):
        canviz.serve(run, int(sys.argv[1]), browser=False)
    input()
    sys.exit(sys.modules["__main__"] is not own_main)
