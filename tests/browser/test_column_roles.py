import pytest
from playwright.sync_api import expect

from tests.support.app import serving, settle
from tests.support.planted import shop_items, shop_log


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Two files with no header, whose third columns mean different things."""
    folder = tmp_path_factory.mktemp("work")
    log = shop_log(events=1_200, users=60)
    log["aisle"] = "aisle " + (log["item_id"].astype(int) % 3).astype(str)
    log = log[["user_id", "item_id", "aisle", "timestamp"]]
    log.to_csv(folder / "log.csv", index=False, header=False)
    items = shop_items()[["item_id", "name", "price"]]
    items.to_csv(folder / "items.csv", index=False, header=False)
    with serving(cwd=folder) as (printed, _):
        yield printed


def pick(page, label, option, file=0):
    page.get_by_role("combobox", name=label, exact=True).nth(file).click()
    page.get_by_role("option", name=option, exact=True).click()
    page.locator("h1").click()  # a list of several choices stays open
    settle(page)


def test_the_example_follows_each_files_own_roles(visit, address):
    page = visit(f"{address}/data?files=disk")
    page.set_viewport_size({"width": 1280, "height": 2000})  # scrolling closes an open list
    pick(page, "Event log or prepared rows", "log.csv")
    pick(page, "Item table (optional)", "items.csv")
    candidate = page.locator("tr", has_text="Candidate")
    expect(candidate).to_contain_text("Item ")
    expect(candidate).to_contain_text("category aisle")

    pick(page, "Name", "(none)", file=1)
    expect(candidate).not_to_contain_text("Item ")

    pick(page, "Ignore", "column 3")
    expect(candidate).not_to_contain_text("category")
    page.get_by_text("How each column is used").click()
    expect(page.get_by_test_id("stText")).to_contain_text("column 3: left out, as told")
    expect(page.get_by_test_id("stText")).to_contain_text("column 3: item field (a number)")

    pick(page, "User", "(none)")
    expect(page.locator(".cv-error")).to_contain_text("no user column")
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
