"""Journeys through the demo, directly and behind proxies. They share one server."""

import os
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pandas as pd
import psutil
import pytest
import requests
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import canviz
from tests.support.app import free_port, serving, settle
from tests.support.clicks import (
    answer,
    back,
    box,
    choose,
    click_mark,
    enter,
    go_to,
    plain,
    press,
    reload,
    search_for,
)
from tests.support.planted import shop_log
from tests.support.proxies import jupyter, nginx

SECRET = "a+b/c d"  # noqa: S105
QUICK_CLICKS = "(links) => links.forEach((link) => link.click())"


@pytest.fixture(scope="module")
def server():
    port, proxy_port = free_port(), free_port()
    named = f"http://proxy.localhost:{proxy_port}/tools/canviz"
    environment = os.environ | {"CANVIZ_TOKEN": SECRET}
    with serving("--url", named, port=port, env=environment) as (printed, process):
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}",
            port=port,
            proxy_port=proxy_port,
            printed=printed,
            process=process,
        )


def expect_case(page, number, place):
    expect(page.locator("h1")).to_have_text(f"Case {number}")
    expect(page.locator(".cv-steps b")).to_have_text(place)


def expect_sentences(page, case):
    expect(answer(page)).to_have_text(plain(" ".join(case.sentences())))


def test_from_a_search_through_its_cases_and_back(visit, server, demo):
    page = visit(f"{server.url}/cases")
    expect(page.locator(".cv-list tbody a").first).to_have_text(
        str(demo.featured()["Confidently right"])
    )
    enter(page, "Search", "1313")
    expect(answer(page)).to_contain_text("2 cases of household 1313")
    page.get_by_role("link", name="of the item with id").click()
    expect(answer(page)).to_contain_text("of the item with id 1313")
    enter(page, "Search", "Household 2360")
    page.get_by_role("link", name="CAN score").click()
    expect(page.locator("[aria-sort]")).to_have_text("CAN score")
    listed, entries = page.url, page.evaluate("history.length")
    found = demo.cases("Worth reading", "2360").sort_values("can_score", kind="stable").index
    page.locator(".cv-list tbody tr").nth(1).click()
    expect_case(page, found[1], "2 of 34")
    expect_sentences(page, demo.case(found[1]))

    page.locator("[data-step='1']").evaluate("next => [1, 2, 3].forEach(() => next.click())")
    expect_case(page, found[4], "5 of 34")
    page.keyboard.press("ArrowLeft")
    expect_case(page, found[3], "4 of 34")
    assert page.evaluate("history.length") == entries + 5
    reload(page)
    expect_case(page, found[3], "4 of 34")
    back(page)
    expect_case(page, found[4], "5 of 34")
    page.evaluate("history.go(-4)")
    expect(page.locator(".cv-list tbody tr")).to_have_count(34)
    expect(box(page, "Search")).to_have_value("Household 2360")
    assert page.url == listed


def test_edits_last_through_other_pages_and_reach_no_other_viewer(visit, server, demo):
    page, case = visit(f"{server.url}/case?case=4"), demo.case(4)
    table, rows = case.behaviours(), page.locator(".cv-rows .cv-row")
    assert rows.locator("span:first-child").all_text_contents() == table["name"].tolist()
    assert rows.first.locator(".cv-bar").first.inner_text() == f"{table['attention'].iloc[0]:.1%}"
    strip = page.locator(".cv-strip").first
    strip.hover(position={"x": 22, "y": 30})
    shown = float(strip.get_attribute("title").rpartition(" ")[2])
    assert shown == pytest.approx(case.effects().gate[table.index[1], 5], abs=0.01)

    page.locator(".cv-row:nth-of-type(-n+3) a").evaluate_all(
        f"a => ({QUICK_CLICKS})(a.slice(0, 3))"
    )
    expect(rows).to_have_count(len(table) - 3)
    press(page, "What if")
    search_for(page, "Swap the candidate for", "Bananas")
    search_for(page, "Add this item", "Strawberries")
    search_for(page, "To", "65+")
    ids = demo.data.items.set_index("name")["id"]
    added = [(demo.behaviour_types[0], ids["Strawberries"])]
    edited = case.what_if(table.index[:3], added, ids["Bananas"], {"age": "65+"})
    expect_sentences(page, edited)
    expect(page.get_by_text("What moved")).to_be_visible()
    go_to(page, "Training")
    expect(answer(page)).to_contain_text(plain(demo.training().verdict()))
    reload(page)
    go_to(page, "Case")
    expect_sentences(page, edited)
    press(page, "Search")
    expect(page.get_by_text(re.compile("verified by|already outside|No such set"))).to_be_visible()
    expect_sentences(visit(f"{server.url}/case?case=4"), case)

    press(page, "Business")
    for tab in ("Top items", "Waterfall", "History"):
        press(page, tab)
        words = page.get_by_test_id("stMain").inner_text()
        assert not re.search(r"logit|dimension|\bheads?\b", words, re.IGNORECASE)
    with page.expect_download() as download:
        press(page, "Report")
    assert "<h2>Case 4, with what-if changes<" in download.value.path().read_text()
    choose(page, "Model", "Pool")
    expect(answer(page)).to_contain_text("Pool ranks")
    expect(page.locator(".cv-idle")).to_have_text(["Gates", "Heads", "Attention", "Fields"])
    back(page)
    expect_sentences(page, edited)
    expect(box(page, "Model")).to_have_value("can")


def test_from_a_fault_to_its_gate_and_cases_and_on_to_the_comparison(visit, server, demo):
    page = visit(server.url)
    expect(answer(page)).to_contain_text(plain(demo.overview().sentences()[0]))
    page.locator("a.cv-card").nth(1).click()
    expect(page.locator(".cv-steps")).to_contain_text("1 of 30,000 in Models disagree most")
    back(page)
    page.get_by_role("link", name="Look").first.click()
    expect(answer(page)).to_contain_text("In CAN-saturated")
    settle(page)
    click_mark(page, ".js-plotly-plot >> nth=0 >> .barlayer .point >> nth=20")
    expect(page.get_by_text("Frozen shut")).to_be_visible()
    page.locator(".cv-table a").nth(1).click()
    expect(answer(page)).to_contain_text("CAN-saturated ranks")
    expect(page.locator(".cv-steps b")).to_have_text("2 of 5")
    back(page)
    expect(page.locator("h3", has_text="Gate 20:")).to_be_visible()
    choose(page, "Model", "CAN-fields")
    expect(answer(page)).to_contain_text("CAN-fields")
    expect(page.locator(".cv-notice")).to_have_count(0)

    go_to(page, "Case")
    press(page, "Fields and heads")
    page.get_by_role("link", name="Which fields act together here").click()
    expect(page.locator("h1")).to_have_text("Fields")
    enter(page, "Case", "7")
    expect(answer(page)).to_have_text(plain(demo.fields(case=7).verdict()))
    press(page, "On average")
    box(page, "Link").select_option(index=2)
    link = box(page, "Link").input_value()
    reload(page)
    expect(box(page, "Link")).to_have_value(link)

    choose(page, "Model", "CAN")
    for name, view in (("Heads", demo.heads()), ("Attention", demo.attention())):
        go_to(page, name)
        expect(answer(page)).to_contain_text(plain(view.verdict()))
    go_to(page, "Compare")
    click_mark(page, ".js-plotly-plot >> nth=0 >> .scatterlayer .point")
    expect(page).to_have_url(re.compile(r"/case\?.*case=\d+"))
    back(page)
    press(page, "By slice")
    page.get_by_role("link", name=(name := "Item popularity: low")).click()
    expect(answer(page)).to_contain_text(f"{demo.compare().slices()['cases'][name]:,} cases")
    back(page)
    expect(answer(page)).to_contain_text(plain(demo.compare().slice_verdict()))
    click_mark(page, ".scatterlayer .point")
    expect(page).to_have_url(re.compile(r"/cases\?.*slice="))


def test_the_keyboard_alone(visit, server, demo):
    page = visit(f"{server.url}/cases")

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("[data-key=search]")
    page.keyboard.type("banana\n")
    found = demo.cases("Worth reading", "banana").index
    expect(answer(page)).to_contain_text(f"{len(found)} cases matching banana")
    expect(box(page, "Search")).to_be_focused()
    tab_to(".cv-list tbody a")
    page.keyboard.press("Enter")
    expect_case(page, found[0], f"1 of {len(found)}")
    tab_to("[data-name=Next]")
    for place in (2, 3):
        page.keyboard.press("Enter")
        expect_case(page, found[place - 1], f"{place} of {len(found)}")
        expect(page.locator("[data-name=Next]")).to_be_focused()
    tab_to(".cv-row a")
    page.keyboard.press("Enter")
    expect(page.locator(".cv-chip")).to_have_count(1)


def test_narrow_windows_and_a_page_that_holds_still(visit, server):
    page = visit(f"{server.url}/case?case=900")
    page.evaluate("""() => {
        window.tops = new Set();
        const note = () => {
            const table = document.querySelector(".cv-history");
            if (table) tops.add(table.getBoundingClientRect().top);
            requestAnimationFrame(note);
        };
        note();
    }""")
    for width in (1400, 1100, 820):
        page.set_viewport_size({"width": width, "height": 900})
        settle(page)
        page.evaluate("tops.clear()")
        press(page, "Next")
        assert page.evaluate("tops.size") == 1
        strip, heads, effect = (
            page.locator(selector).first.bounding_box()
            for selector in (".cv-strip", ".cv-heads", ".cv-row .cv-effect:nth-child(6)")
        )
        assert (strip["x"], strip["width"]) == pytest.approx((heads["x"], heads["width"]), abs=1)
        assert effect["x"] + effect["width"] <= strip["x"] <= width - strip["width"]
    page.set_viewport_size({"width": 390, "height": 800})
    press(page, "Business")
    for _ in ("this page", "the Overview"):
        sizes = "all => all.filter((one) => one.scrollWidth > one.clientWidth + 1)"
        narrow = page.locator("[data-testid=stMain], .stMain .stHtml, [data-model] .cv-name")
        assert narrow.evaluate_all(f"{sizes}.map((one) => one.innerText)") == []
        page.goto(server.url)
        settle(page)


def test_an_experiment_from_its_split_to_its_result(visit, server, tmp_path):
    users = pd.DataFrame({"user_id": [f"u{number}" for number in range(2_000)]})
    users.to_csv(tmp_path / "users.csv", index=False)
    page = visit(f"{server.url}/launch?tab=ab&step=split")
    page.locator("input[type=file]").set_input_files(tmp_path / "users.csv")
    expect(answer(page)).to_contain_text("of the 2,000 users in users.csv")
    enter(page, "Groups treated, of 100", "10")
    box(page, "Salt").fill("春/spring 2")  # and no Enter
    with page.expect_download() as download:
        press(page, "As CSV")
    groups = canviz.ab_groups(users["user_id"], "春/spring 2", 10)
    assert download.value.suggested_filename == "groups-春_spring_2-10-percent.csv"
    assert pd.read_csv(download.value.path()).to_dict() == groups.to_dict()

    log = shop_log(users=2_000, events=8_000)
    treated = log["user_id"].map(groups.set_index("user")["arm"]) == "treatment"
    arm = treated.map({True: "<b>new", False: "prod"})
    log.assign(arm=arm, label=log.index % 4 <= treated).to_csv(tmp_path / "log.csv", index=False)
    press(page, "What happened?")
    page.locator("input[type=file]").set_input_files(tmp_path / "log.csv")
    expect(page.locator(".cv-error")).to_contain_text("(under Control arm)")
    enter(page, "Control arm", "prod")
    expect(answer(page)).to_have_text(re.compile("^Against prod, <b>new raises the click rate"))
    press(page, "Who goes where?")
    expect(box(page, "Salt")).to_have_value("春/spring 2")
    back(page)
    reload(page)
    expect(answer(page)).to_contain_text("raises the click rate")
    expect(page.get_by_text("The arms are in 'arm'")).to_be_visible()


def use_through_a_proxy(page, root, log):
    """A case, a change of page, a deep link, an upload and a download all stay under `root`."""
    go_to(page, "Case")
    with page.expect_download():
        press(page, "Report")
    page.goto(f"{root}/launch?tab=ab&step=split")
    page.locator("input[type=file]").set_input_files(log)
    expect(answer(page)).to_contain_text("2 users in users.csv")
    go_to(page, "Overview")
    assert page.url == f"{root}/"


@pytest.fixture
def few_users(tmp_path):
    (tmp_path / "users.csv").write_text("user_id\na\nb\n")
    return tmp_path / "users.csv"


def test_behind_nginx_by_name_or_by_token(visit, server, tmp_path, few_users):
    with nginx(tmp_path, server.proxy_port, server.port):
        use_through_a_proxy(visit(server.printed), server.printed, few_users)
        root = f"http://other.localhost:{server.proxy_port}/plain"
        page = visit(f"{root}/cases?{urlencode({'token': SECRET})}")
        assert page.url == f"{root}/cases"
        # The cookie vouches for that site alone.
        cookies = "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())
        for site, status in (("other", 200), ("third", 403)):
            headers = {"Cookie": cookies, "Origin": f"http://{site}.localhost:{server.proxy_port}"}
            assert requests.get(server.url, headers=headers, timeout=9).status_code == status


def test_behind_jupyter_server_proxy(browser, server, tmp_path, few_users):
    with jupyter(tmp_path, "/user/ada/", "notebook") as site, browser.new_context() as context:
        page, root = context.new_page(), f"{site}/user/ada/proxy/{server.port}"
        page.goto(f"{site}/user/ada/api/status?token=notebook")
        assert page.goto(f"{root}/").status == 403
        page.goto(f"{root}/?{urlencode({'token': SECRET})}")
        settle(page)
        use_through_a_proxy(page, root, few_users)


def test_the_server_listens_on_loopback_and_refuses_other_sites(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}
    for query in ("", "token=", "token=wrong"):
        foreign = requests.get(f"{server.url}?{query}", headers={"Host": "other.test"}, timeout=9)
        assert foreign.status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"{server.url.replace('http', 'ws')}/_stcore/stream", origin="http://other.test")
