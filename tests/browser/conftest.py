from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.app import WAIT, chromium, settle

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a page as a new viewer. The test fails on any exception or request to another host."""
    pages, strangers, errors = [], [], []

    def open_page(address):
        def watch(request):
            target = urlsplit(request.url)
            if target.scheme not in ("data", "blob") and target.netloc != urlsplit(address).netloc:
                strangers.append(request.url)

        page = browser.new_context(viewport={"width": 1280, "height": 1000}).new_page()
        page.set_default_timeout(WAIT)
        page.on("request", watch)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(address)
        settle(page)
        pages.append(page)
        return page

    yield open_page
    failed = [page.url for page in pages if page.get_by_test_id("stException").count()]
    for page in pages:
        page.context.close()
    assert (failed, strangers, errors) == ([], [], [])
