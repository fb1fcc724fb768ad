import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

import canviz
from tests.support.app import free_port, serving
from tests.support.clicks import answer, plain

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs" / "examples" / "handwritten_can.py"
HIDE_AT = "t => { setTimeout(() => document.querySelector('.cv-rows a').click(), t - Date.now()) }"
NOTEBOOK = """
import sys, canviz
from tests.support.own_model import OwnCan, opened
sys.ps1, own_main = ">>> ", sys.modules["__main__"]
for seed in (0, 1):
    canviz.serve(opened(OwnCan(seed=seed), name=f"try-{seed}"), int(sys.argv[1]), browser=False)
input()
sys.exit(sys.modules["__main__"] is not own_main)
"""


def test_eight_browsers_editing_at_once_get_the_answers_of_one_alone(visit):
    alone = canviz.open(adapter=EXAMPLE)
    assert alone.metrics()["auc"].iloc[0] > 0.75
    numbers = alone.cases().query("history > 3").index[:8]
    with serving("--adapter", EXAMPLE) as (address, _):
        pages = [visit(f"{address}/case?case={number}") for number in numbers]
        moment = pages[0].evaluate("Date.now()") + 2_000
        for page in pages:
            page.evaluate(HIDE_AT, moment)
        for page, number in zip(pages, numbers, strict=True):
            edited = alone.case(number).what_if(alone.case(number).behaviours().index[:1])
            expect(page.locator(".cv-chip")).to_have_count(1)
            expect(answer(page)).to_have_text(plain(" ".join(edited.sentences())))
            effects = [f"{e:+.3f}" for e in edited.behaviours()["removal_effect"]]
            shown = [
                text.replace("\u2212", "-") for text in page.locator(".cv-effect").all_inner_texts()
            ]
            assert list(map(float, shown)) == list(map(float, effects))


def test_an_interactive_session_serves_one_model_after_another_and_goes_on(visit):
    command = [sys.executable, "-c", NOTEBOOK, str(free_port())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=ROOT, **pipes) as process:
        addresses = [process.stdout.readline().split()[-1] for _ in range(2)]
        for seed, address in enumerate(addresses):
            expect(answer(visit(address))).to_contain_text(f"Try-{seed}'s AUC")
        process.communicate("\n")
    assert process.returncode == 0
