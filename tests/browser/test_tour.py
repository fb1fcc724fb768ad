import re

import pytest
from playwright.sync_api import expect

from tests.support.app import serving, settle
from tests.support.clicks import answer, choose, click_mark, plain, press


def test_every_page_opens_with_its_answer(visit, demo_url, demo):
    page = visit(demo_url)
    for name, sentence, charts in [
        ("Cases", "the most ordinary first", 0),
        ("Case", demo.case(demo.featured()["Confidently right"]).sentences()[0], 0),
        ("Gates", demo.gates().verdict(), 2),
        ("Heads", demo.heads().verdict(), 2),
        ("Attention", demo.attention().verdict(), 3),
        ("Training", demo.training().verdict(), 7),
        ("Compare", demo.compare().verdict(), 2),
        ("Fields", "CAN has no attention between fields", 0),
        ("Launch", "checks apply to CAN", 0),
        ("Data", "is open", 0),
        ("Overview", demo.overview().sentences()[0], 1),
    ]:
        page.get_by_test_id("stSidebarNav").get_by_role("link", name=name, exact=True).click()
        expect(answer(page)).to_contain_text(plain(sentence))
        settle(page)
        expect(page.locator(".js-plotly-plot")).to_have_count(charts)
        expect(page.get_by_test_id("stException")).to_have_count(0)
    page.locator("a.cv-card").nth(1).click()
    expect(page.locator("h1")).to_have_text(f"Case {demo.featured()['Models disagree most']}")


def test_a_case_opens_on_a_cold_server_with_its_rows_lined_up(visit, demo):
    with serving() as (address, _):
        page = visit(f"{address}/case?case=11")
        table = demo.case(11).behaviours()
        rows = page.locator(".cv-rows .cv-row")
        assert rows.locator("span:first-child").all_inner_texts() == table["name"].tolist()
        assert (
            rows.first.locator(".cv-bar").first.inner_text() == f"{table['attention'].iloc[0]:.1%}"
        )
        strip, count = page.locator(".cv-strip").first, len(demo.case(11)._study.batch.histories[0])
        assert strip.evaluate("image => image.naturalHeight") == count
        assert strip.bounding_box()["y"] == pytest.approx(rows.first.bounding_box()["y"], abs=1)
        assert strip.bounding_box()["height"] == pytest.approx(
            count * rows.first.bounding_box()["height"], abs=1
        )
        strip.hover(position={"x": 22, "y": 30})
        shown = float(strip.get_attribute("title").rpartition(" ")[2])
        assert shown == pytest.approx(demo.case(11).effects().gate[table.index[1], 5], abs=0.01)
        for button, number in (("Next", 12), ("Previous", 11)):
            press(page, button)
            expect(page).to_have_url(re.compile(f"case={number}$"))
            expect(answer(page)).to_contain_text(plain(demo.case(number).sentences()[0]))


def test_a_searched_row_opens_its_case_and_next_follows_the_list(visit, demo_url, demo):
    page = visit(f"{demo_url}/cases")
    press(page, "Confidently wrong")
    page.get_by_role("textbox", name="Search").fill("banana")
    page.keyboard.press("Enter")
    found, listed = (
        demo.cases("Confidently wrong", "banana"),
        demo._space.case_numbers("Confidently wrong").tolist(),
    )
    expect(answer(page)).to_contain_text(f"{len(found)} cases matching banana")
    settle(page)
    first_row = {"position": {"x": 300, "y": 50}}
    page.get_by_test_id("stDataFrame").hover(**first_row)
    page.get_by_test_id("stDataFrame").click(**first_row, delay=100)
    expect(page.locator("h1")).to_have_text(f"Case {found.index[0]}")
    press(page, "Next")
    expect(page.locator("h1")).to_have_text(f"Case {listed[listed.index(found.index[0]) + 1]}")


def test_edits_live_in_the_link_and_reach_no_other_viewer(visit, demo_url, demo):
    editor, bystander = visit(f"{demo_url}/case?case=4"), visit(f"{demo_url}/case?case=4")
    editor.get_by_title("Hide this behaviour").first.click()
    expect(editor.locator(".cv-chip")).to_have_count(1)
    press(editor, "What if")
    choose(editor, "Swap the candidate for", "Bananas")
    choose(editor, "Add this item", "Strawberries")
    choose(editor, "To", "65+")
    ids, case = demo.data.items.set_index("name")["id"], demo.case(4)
    edited = case.what_if(
        case.behaviours().index[:1],
        [(demo.behaviour_types[0], ids["Strawberries"])],
        ids["Bananas"],
        {"age": "65+"},
    )
    for page in (editor, visit(editor.url)):
        expect(answer(page)).to_have_text(plain(" ".join(edited.sentences())))
        expect(page.locator(".cv-chip")).to_have_count(5)
        expect(page.get_by_text("What moved")).to_be_visible()
    choose(editor, "Model", "Pool")
    press(bystander, "Waterfall")
    expect(answer(bystander)).to_have_text(plain(" ".join(case.sentences())))


def test_the_other_views_of_a_case(visit, demo_url, demo):
    page = visit(f"{demo_url}/case")
    press(page, "How much it mattered")
    expect(page.get_by_text("Convergence error")).to_be_visible()
    press(page, "Fields and heads")
    expect(page.get_by_text("CAN's heads")).to_be_visible()
    press(page, "What if")
    press(page, "Search")
    expect(
        page.get_by_text(re.compile("verified by rescoring|already outside|No such set"))
    ).to_be_visible()
    press(page, "Business")
    for tab in ("Top items", "Waterfall", "History"):
        press(page, tab)
        assert not re.search(
            r"logit|dimension|\bheads?\b", page.get_by_test_id("stMain").inner_text(), re.IGNORECASE
        )
    with page.expect_download() as download:
        press(page, "Report")
    assert f"<h2>Case {demo.featured()['Confidently right']}<" in download.value.path().read_text()


def test_a_gate_leads_to_its_cost_and_cases(visit, demo_url):
    page = visit(demo_url)
    page.get_by_role("link", name="Look").first.click()
    expect(answer(page)).to_contain_text("In CAN-saturated")
    settle(page)
    click_mark(page, ".js-plotly-plot >> nth=0 >> .barlayer .point >> nth=20")
    expect(page.locator("h3", has_text="Gate 20:")).to_be_visible()
    expect(page.get_by_text("Frozen shut")).to_be_visible()
    for tab in ("Before the sigmoid", "Saturation and gradient", "Cost"):
        press(page, tab)
        expect(page.locator(".js-plotly-plot").first).to_be_visible()
    page.locator(".cv-linked a").first.click()
    expect(answer(page)).to_contain_text("CAN-saturated ranks")
    trial = visit(
        f"{demo_url}/gates?model=can-saturated&tab=trial&temperature=50&slice=Candidate: in the "
        "history"
    )
    expect(trial.get_by_text("This change")).to_be_visible()
    expect(answer(visit(f"{demo_url}/heads?model=din"))).to_contain_text("DIN has no gates")


def test_a_point_of_the_scatter_opens_its_case(visit, demo_url):
    page = visit(f"{demo_url}/compare")
    click_mark(page, ".js-plotly-plot >> nth=0 >> .scatterlayer .point")
    expect(page).to_have_url(re.compile(r"/case\?case=\d+"))
