import os
import re
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.app import serving
from tests.support.planted import HOSTILE_NAMES

VIEWS = [
    "", "cases", "case?case=1", "case?view=business", "case?tab=shares&by=category", "case?tab=top",
    "case?tab=what-if&hide=0&add=0:0&candidate=1", "case?tab=fields",
    "compare?tab=slices&slices=Field+category", "compare?tab=worth", "launch?tab=ab&step=split",
    "gates?gate=1", "heads",
    "attention", "attention?tab=trust", "training", "compare", "data?tab=run",
]  # fmt: skip


def assert_inert(page):
    assert page.evaluate("window.hacked") is None
    assert page.locator("img[src*='127.0.0.1:9/'], a[href*='127.0.0.1:9/']").count() == 0


@pytest.mark.parametrize("view", VIEWS)
def test_hostile_names_stay_text(visit, shop_url, view):
    page = visit(f"{shop_url}/{view}")
    assert_inert(page)
    assert page.locator(".cv-error, .cv-notice").count() == 0
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    if view == "case?case=1":
        assert set(page.locator(".cv-rows .cv-row > span:first-child").all_inner_texts()) <= set(
            HOSTILE_NAMES
        )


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


def test_the_server_listens_on_loopback_and_refuses_other_sites(visit):
    with serving() as (address, process):
        visit(address)
        sockets = psutil.Process(process.pid).net_connections()
        assert {end.ip for s in sockets for end in (s.laddr, s.raddr) if end} == {"127.0.0.1"}
        assert requests.get(address, headers={"Host": "rebound.test"}, timeout=9).status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"{address.replace('http', 'ws')}/_stcore/stream", origin="http://other.test")


def test_a_shared_app_needs_its_token_and_is_read_only(visit):
    with serving("--host", "0.0.0.0", env=os.environ | {"CANVIZ_TOKEN": ""}) as (printed, _):  # noqa: S104
        local, token = f"127.0.0.1:{urlsplit(printed).port}", urlsplit(printed).query
        for query in ("", "token=", "token=wrong"):
            assert requests.get(f"http://{local}/?{query}", timeout=9).status_code == 401
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{local}/_stcore/stream")
        page = visit(f"http://{local}/data?{token}")
        assert "token" not in page.url
        expect(page.locator(".cv-answer")).to_contain_text("read-only")
        assert page.get_by_test_id("stMain").locator("input").count() == 0
        assert page.request.put(f"http://{local}/_stcore/upload_file/a/b").status == 403
