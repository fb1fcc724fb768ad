import pytest
from playwright.sync_api import expect

import canviz
from tests.support.app import serving, settle
from tests.support.planted import shop_items, shop_log


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    log = shop_log(events=2_000, users=60).rename(columns={"user_id": "who"})
    log.to_csv(folder / "events.csv", index=False)
    shop_items().to_csv(folder / "items.csv", index=False)
    shop_log(events=40_000, users=2_000).to_csv(folder / "long.csv", index=False)
    shop_log(events=10).to_csv(folder / "tiny.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def address(folder):
    with serving(cwd=folder) as (printed, _):
        yield printed


def pick(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)


def train(page):
    page.get_by_role("button", name="Train", exact=True).click()


def test_upload_confirm_train_and_land_on_the_overview(visit, address, folder):
    page = visit(f"{address}/data")
    for slot, name in enumerate(("events.csv", "items.csv")):
        page.locator("input[type=file]").nth(slot).set_input_files(folder / name)
        expect(page.get_by_test_id("stDataFrame")).to_have_count(slot + 1)
        settle(page)
    pick(page, "User", "who")
    train(page)
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    expect(page.locator("h1")).to_have_text("Overview", timeout=180_000)
    expect(page.get_by_test_id("stSidebar")).to_contain_text("events.csv")
    assert canviz.open(folder / "runs" / "events").data.items["name"][0] == "Item 0"

    other = visit(f"{address}/data?tab=open")
    expect(other.get_by_test_id("stSidebar")).to_contain_text("Complete Journey")
    pick(other, "Run folder, or a Parquet file of recorded scores", "runs/events")
    other.get_by_role("button", name="Open this run").click()
    expect(other.locator("h1")).to_have_text("Overview")
    other.get_by_role("link", name="Data", exact=True).click()
    other.locator("button", has_text="This run").click()
    expect(other.get_by_text("events.csv: 2,000 rows read")).to_be_visible()
    with other.expect_download() as download:
        other.get_by_role("button", name="Download this run").click()
    assert download.value.path().read_bytes().startswith(b"PK")


def test_training_shows_a_curve_blocks_nobody_and_can_be_cancelled_and_resumed(
    visit, address, folder
):
    page = visit(f"{address}/data?files=disk")
    pick(page, "Event log or prepared rows", "long.csv")
    train(page)
    expect(page.locator(".js-plotly-plot")).to_be_visible(timeout=180_000)
    expect(visit(f"{address}/case?case=1").locator(".cv-answer")).to_contain_text("CAN ranks")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text(f"is saved in {folder / 'runs/.long.canviz-work'}")).to_be_visible()
    assert [path.name for path in folder.glob("runs/*long*")] == [".long.canviz-work"]

    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".cv-notice")).to_contain_text("Resuming", timeout=180_000)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Training was cancelled")).to_be_visible()


def test_too_little_data_is_said_before_training(visit, address):
    page = visit(f"{address}/data?files=disk")
    pick(page, "Event log or prepared rows", "tiny.csv")
    expect(page.locator(".cv-error")).to_contain_text("Too little data")
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
