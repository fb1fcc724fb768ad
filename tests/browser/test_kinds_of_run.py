"""Each kind of run in a browser, all served by one interactive session."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from canviz.ingest.options import Inputs
from canviz.training.pipeline import train_run
from canviz.training.recipe import load_recipe
from tests.support.app import free_port, settle
from tests.support.clicks import answer, choose, enter, go_to, plain, press
from tests.support.own_model import opened
from tests.support.planted import HOSTILE_NAMES, shop_log

KINDS = ("shop", "family", "impressions", "own", "recording", "named heads")
HIDE_AT = "t => { setTimeout(() => document.querySelector('.cv-rows a').click(), t - Date.now()) }"
JUMP = """(to) => {
    history.pushState({}, "", to);
    dispatchEvent(new PopStateEvent("popstate"));
}"""
VIEWS = [
    "cases", "case?view=business", "case?tab=shares&by=category", "case?tab=top",
    "case?tab=what-if&hide=0&add=0:0&candidate=1&rival=2", "case?tab=fields",
    "compare?tab=slices&slices=Field+category", "compare?tab=worth", "launch?tab=ab&step=split",
    "gates?gate=1", "heads", "attention", "attention?tab=trust", "training", "compare",
    "data?tab=run", "case?case=1",
]  # fmt: skip


@pytest.fixture(scope="module")
def impressions_run(tmp_path_factory, small_recipe):
    folder, log = tmp_path_factory.mktemp("impressions"), shop_log().drop(columns="behaviour")
    log.assign(clicked=(log.index % 3 == 0) * 1).to_csv(folder / "shown.csv", index=False)
    recipe = load_recipe(small_recipe, ["din"], 1)
    return train_run(Inputs(data=folder / "shown.csv"), recipe, folder / "run").folder


@pytest.fixture(scope="module")
def links(shop_run, family_run, impressions_run):
    command = [sys.executable, "-m", "tests.browser.notebook", str(free_port())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [*command, shop_run, family_run, impressions_run],
        text=True,
        cwd=Path(__file__).parents[2],
        **pipes,
    ) as process:
        printed = (line.split()[-1] for line in process.stdout if line.startswith("canviz is at"))
        yield dict(zip(KINDS, printed, strict=False))
        process.communicate("\n")
    assert process.returncode == 0


def assert_inert(page):
    assert page.evaluate("window.hacked") is None
    assert page.locator("img[src*='127.0.0.1:9/'], a[href^='http://127.0.0.1:9/']").count() == 0


def test_hostile_names_stay_text_on_every_page(visit, links):
    page = visit(links["shop"])
    page.set_viewport_size({"width": 820, "height": 900})
    for view in ("./", *VIEWS):
        page.evaluate(JUMP, view)
        expect(page.locator("h1")).to_contain_text(re.match(r"\w*", view)[0].capitalize())
        settle(page)
        assert_inert(page)
        assert not page.locator(".cv-error, .cv-notice, [data-testid=stException]").count(), view
        assert page.get_by_test_id("stMain").evaluate("m => m.scrollWidth <= m.clientWidth"), view
    names = page.locator(".cv-rows .cv-row > span:first-child").all_text_contents()
    assert set() < set(names) <= set(HOSTILE_NAMES)


def test_a_report_draws_offline_prints_and_keeps_names_as_text(browser, shop, tmp_path):
    (tmp_path / "report.html").write_text(shop.report(range(0, 60, 10)), "utf-8")
    page, requested = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: requested.append(urlsplit(request.url).scheme))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot .barlayer .point").first).to_be_visible()
    assert page.locator(".js-plotly-plot").count() == 6
    assert_inert(page)
    assert all(name in page.inner_text("body") for name in HOSTILE_NAMES)
    assert requested == ["file"]
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) == 7
    page.context.close()


def test_two_targets_co_action_and_a_shift_between_slices(visit, links, family):
    page = visit(links["family"])
    choose(page, "Model", "CAN-two")
    go_to(page, "Case")
    press(page, "Both targets")
    expect(page.get_by_text("For “kept”: it predicts")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    choose(page, "Beside", "CAN-micro")
    press(page, "Co-action")
    expect(page.locator(".barlayer .trace")).to_have_count(3)
    choose(page, "Model", "CAN-fields")
    go_to(page, "Fields")
    press(page, "Two slices")
    shift = family.fields(where="Candidate: in the history").shift("Candidate: not in the history")
    expect(answer(page)).to_have_text(plain(shift.verdict()))
    assert_inert(page)


def test_real_impressions_a_recording_and_heads_that_earn_names(visit, links):
    page = visit(links["impressions"])
    go_to(page, "Case")
    expect(page.locator("[data-model]")).to_contain_text("Probability")
    go_to(page, "Launch")
    press(page, "The A/B test")
    expect(page.locator(".cv-error")).to_contain_text("too few to size a test from")
    enter(page, "Click rate, %", "3")
    expect(answer(page)).to_contain_text("on a click rate of 3.00%")
    page.evaluate(JUMP, links["recording"])
    expect(page.locator(".cv-idle")).to_contain_text(["Training", "Compare"])
    go_to(page, "Cases")
    page.locator(".cv-list tbody tr").first.click()
    expect(page.locator(".cv-strip")).to_be_visible()
    expect(page.get_by_title("Hide this behaviour")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".cv-steps b")).to_have_text("2 of 120")
    page.evaluate(JUMP, f"heads?{urlsplit(links['named heads']).query}")
    expect(answer(page)).to_contain_text(re.compile("category matcher.*price matcher"))
    expect(page.locator(".js-plotly-plot").first).to_be_visible()


def test_browsers_editing_an_own_model_at_once_get_the_answers_of_one_alone(visit, links):
    alone = opened(name="mine")
    numbers = alone.cases().query("history > 3").index[:4]
    pages = [visit(f"{links['own'].replace('/?', '/case?')}&case={n}") for n in numbers]
    moment = pages[0].evaluate("Date.now()") + 1_000
    for page in pages:
        page.evaluate(HIDE_AT, moment)
    for page, number in zip(pages, numbers, strict=True):
        edited = alone.case(number).what_if(alone.case(number).behaviours().index[:1])
        expect(page.locator(".cv-chip")).to_have_count(1)
        expect(answer(page)).to_have_text(plain(" ".join(edited.sentences())))
        shown = page.locator(".cv-effect").all_text_contents()
        assert [float(text.replace("\u2212", "-")) for text in shown] == pytest.approx(
            edited.behaviours()["removal_effect"].tolist(), abs=6e-4
        )
