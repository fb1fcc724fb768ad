"""From files to a run on the Data page, and on through a restart of the server."""

import json
import os
from urllib.parse import urlsplit

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import requests
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import canviz
from tests.support.app import WAIT, free_port, serving, settle
from tests.support.clicks import answer, back, box, choose, enter, go_to, press, reload
from tests.support.planted import joined, prepared_rows, shop_items, shop_log


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    # Prepared rows of over 2,000 items, with a number among the fields, and unclear dates.
    rows = joined(prepared_rows(rows=4_000, items=2_400))
    rows["basket"] = np.round(np.random.default_rng(0).random(len(rows)) * 90, 2)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.index // 400, "D")
    rows["timestamp"] = days.strftime("%d/%m/%Y")
    rows[:3_600].to_csv(folder / "ads.csv", index=False)
    rows[3_600:].to_csv(folder / "later.csv", index=False)
    # Two files with no header, whose third columns mean different things.
    log = shop_log(events=1_200, users=60)
    log["aisle"] = "aisle " + (log["item_id"].astype(int) % 3).astype(str)
    log[["user_id", "item_id", "aisle", "timestamp"]].to_csv(
        folder / "log.csv", index=False, header=False
    )
    shop_items()[["item_id", "name", "price"]].to_csv(
        folder / "items.csv", index=False, header=False
    )
    shop_log(events=10).to_csv(folder / "tiny.csv", index=False)
    return folder


def upload(page, label, path):
    page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input").set_input_files(
        path
    )
    expect(page.locator(".cv-chip", has_text=path.name)).to_be_visible()
    settle(page)


def correct_the_roles(page):
    press(page, "Pick on this machine")
    enter(page, "Event log or prepared rows", "tiny.csv")
    expect(page.locator(".cv-error")).to_contain_text("Too little data")
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
    enter(page, "Event log or prepared rows", "log.csv")
    enter(page, "Item table (optional)", "items.csv")
    candidate = page.locator("tr", has_text="Candidate")
    expect(candidate).to_contain_text("Item ")
    expect(candidate).to_contain_text("category aisle")
    choose(page, "Name", "(none)", number=1)
    expect(candidate).not_to_contain_text("Item ")
    choose(page, "Ignore", "column 3")
    expect(candidate).not_to_contain_text("category")
    page.get_by_text("How each column is used").click()
    expect(page.get_by_test_id("stText")).to_contain_text("column 3: left out, as told")
    expect(page.get_by_test_id("stText")).to_contain_text("column 3: item field (a number)")
    choose(page, "User", "(none)")
    expect(page.locator(".cv-error")).to_contain_text("Name it under User")
    back(page)
    expect(candidate).to_be_visible()


def train_cancel_and_resume(page, other, folder):
    upload(page, "Event log or prepared rows", folder / "ads.csv")
    upload(page, "Test rows", folder / "later.csv")
    expect(page.locator(".cv-error")).to_contain_text("Choose the Date order")
    choose(page, "Date order", "day-first")
    for model in ("din", "pool"):
        page.get_by_role("link", name=f"{model} \u00d7").click()
        expect(page.get_by_role("link", name=f"{model} \u00d7")).to_have_count(0)
    enter(page, "Save in runs/ as", "spring")
    form = page.url
    enter(page, "Epochs", "30")
    press(page, "Train")
    expect(page.locator(".js-plotly-plot")).to_be_visible(timeout=WAIT)
    press(page, "Cancel")
    expect(page.get_by_text(f"is saved in {folder / 'runs/.spring.canviz-work'}")).to_be_visible()
    press(page, "This run")
    go_to(page, "Overview")
    reload(page)
    go_to(page, "Data")
    press(page, "Train on my data")
    expect(page.locator(".cv-chip")).to_contain_text(["ads.csv", "later.csv", "can"])
    expect(box(page, "Date order")).to_have_value("day-first")

    press(page, "Resume")
    other.goto(form)
    expect(other.get_by_text("spring is running")).to_be_visible()
    press(other, "Train")
    expect(other.locator(".cv-error")).to_contain_text("is being trained now")
    expect(page.locator(".cv-notice")).to_contain_text("Resuming", timeout=WAIT)
    expect(page.locator("h1")).to_have_text("Overview", timeout=2 * WAIT)
    expect(page.get_by_test_id("stSidebar")).to_contain_text("spring: ads.csv")
    expect(other.get_by_text("spring finished")).to_be_visible()


def read_a_run_of_many_items(page):
    go_to(page, "Case")
    expect(answer(page)).to_contain_text("most popular")
    expect(page.locator("[data-model]")).to_have_count(1)
    expect(page.locator(".cv-idle")).to_contain_text(["Compare"])
    press(page, "What if")
    box(page, "Change a field").select_option("basket")
    page.get_by_role("spinbutton", name="To").fill("12.5")
    page.keyboard.press("Enter")
    expect(page.locator(".cv-chip")).to_contain_text("Set basket to 12.5")
    press(page, "Top items")
    page.get_by_role("link", name="All 2,").click()
    expect(page.locator(".cv-switch [aria-current]").last).to_contain_text("All 2,")
    expect(page.locator(".cv-table tbody tr")).to_have_count(10)


def run_the_launch_checks(page):
    go_to(page, "Launch")
    press(page, "Run them all")
    page.get_by_role("link", name="Export").click()
    expect(answer(page)).to_contain_text("MB of ONNX", timeout=WAIT)
    files = []
    for button in ("ONNX file", "Inputs and vocabulary"):
        with page.expect_download() as download:
            press(page, button)
        files.append(download.value.path().read_bytes())
    inputs = [own.name for own in onnxruntime.InferenceSession(files[0]).get_inputs()]
    assert inputs == [own["name"] for own in json.loads(files[1])["inputs"]]
    choose(page, "Check", "Every check")
    expect(page.get_by_text("Running…")).to_have_count(0, timeout=WAIT)
    expect(page.locator(".cv-error")).to_have_count(0)
    return page.locator(".cv-checks").inner_text()


def test_from_files_to_a_run_whose_links_outlast_the_server(visit, folder, tmp_path):
    port = free_port()
    with serving(cwd=folder, port=port) as (address, _):
        page, other = visit(f"{address}/data"), visit(f"{address}/data")
        correct_the_roles(other)
        train_cancel_and_resume(page, other, folder)
        assert len(canviz.open(folder / "runs" / "spring").data.cases) == 400
        read_a_run_of_many_items(page)
        results, link = run_the_launch_checks(page), page.url
        go_to(page, "Data")
        press(page, "This run")
        with page.expect_download() as download:
            press(page, "Download this run")
        assert download.value.suggested_filename == "spring.zip"
        download.value.save_as(tmp_path / "sent.zip")
        choose(page, "Run", "demo (first)")
        expect(page.get_by_test_id("stSidebar")).to_contain_text("Complete Journey")
        for each in (page, other):
            each.goto("about:blank")

    with serving(cwd=folder, port=port):
        page.goto(link)
        expect(page.locator(".cv-checks")).to_have_text(results, use_inner_text=True)
        page.get_by_role("link", name="Shorter histories").click()
        expect(page.locator(".js-plotly-plot")).to_have_count(1)
        page.goto(f"{address}/case?run=gone-0123456789&case=3")
        expect(page.locator(".cv-error")).to_contain_text("cannot find")
        page.get_by_role("link", name="Go to the run that this server shows").click()
        go_to(page, "Data")
        press(page, "Open a run")
        upload(page, "Or upload the zip", tmp_path / "sent.zip")
        press(page, "Open this run")
        expect(page.get_by_test_id("stSidebar")).to_contain_text("sent: ads.csv")

    hidden = os.environ | {"CANVIZ_TOKEN": "1+1"}
    with serving("--host", "0.0.0.0", cwd=folder, env=hidden) as (printed, _):  # noqa: S104
        local, token = f"127.0.0.1:{urlsplit(printed).port}", urlsplit(printed).query
        for query in ("", "token=", "token=wrong"):
            assert requests.get(f"http://{local}/?{query}", timeout=9).status_code == 401
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{local}/_stcore/stream")
        shared = visit(f"http://{local}/data?{token}")
        assert "token" not in shared.url
        expect(answer(shared)).to_contain_text("read-only")
        assert shared.get_by_test_id("stMain").locator("input").count() == 0
        assert shared.request.put(f"http://{local}/_stcore/upload_file/a/b").status == 403
        shared.goto(f"http://{local}/?{urlsplit(link).query}")
        expect(shared.locator(".cv-error")).to_contain_text("cannot find")
