"""Each page in the browser: the demo against a million cases; histories of 100 and 1,000."""

import sys
import time
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page

from benchmarks.common import record
from benchmarks.generated import history_run, million_run
from canviz.locations import DEMO
from tests.support.app import WAIT, chromium, serving

PAGES = ("Cases", "Case", "Gates", "Heads", "Attention", "Training", "Compare", "Launch", "Data")
VIEWS = 1_000
DRAWN = """(title) =>
    document.querySelector('h1')?.textContent.split(' ')[0] === title
    && document.querySelector('.cv-answer') && !document.querySelector('[data-stale=true]')
    && document.querySelector('[data-test-script-state=notRunning]')
    && [...document.querySelectorAll('.stPlotlyChart')]
        .every((c) => c.querySelector('.main-svg'))"""


def seconds_until_drawn(page: Page, title: str, began: float) -> float:
    page.wait_for_function(DRAWN, arg=title, timeout=WAIT)
    return round(time.perf_counter() - began, 2)


def first_visits(browser: Browser, run: Path) -> dict[str, float]:
    """On a fresh server. The models load while the first page is read."""
    began = time.perf_counter()
    with serving(run) as (address, process), browser.new_page() as page:
        found, began = {"start": round(time.perf_counter() - began, 2)}, time.perf_counter()
        page.goto(address, wait_until="commit")
        found["Overview"] = seconds_until_drawn(page, "Overview", began)
        page.wait_for_timeout(9_000)
        for title in PAGES:
            link, began = (
                page.get_by_role("link", name=title, exact=True).first,
                time.perf_counter(),
            )
            link.click()
            found[title] = seconds_until_drawn(page, title, began)
            page.wait_for_timeout(700)
        status = Path(f"/proc/{process.pid}/status").read_text()
        return found | {"peak_mb": int(status.split("VmHWM:")[1].split()[0]) // 1_024}


def compared(browser: Browser, runs: dict[str, Path]) -> dict[str, object]:
    small, large = (first_visits(browser, run) for run in runs.values())
    ratios = {name: round(large[name] / small[name], 1) for name in small}
    return dict(zip(runs, (small, large), strict=True)) | {"ratio": ratios}


def memory_over_views(browser: Browser) -> dict[int, int]:
    with serving() as (address, process), browser.new_page() as page:
        page.goto(f"{address}/case?case=0")
        found = {}
        for view in range(1, VIEWS + 1):
            page.get_by_role("link", name="Next", exact=True).click(timeout=WAIT)
            page.get_by_role("heading", name=f"Case {view}", exact=True).wait_for(timeout=WAIT)
            if view in (10, 100, 250, 500, 750, VIEWS):
                found[view] = psutil.Process(process.pid).memory_info().rss // 2**20
        return found


def main() -> None:
    with chromium() as browser:
        if "memory" in sys.argv:
            record("server_mb_by_case_views", memory_over_views(browser))
            return
        sizes = compared(browser, {"demo": DEMO, "million": million_run()})
        lengths = compared(browser, {f"history {n}": history_run(n) for n in (100, 1_000)})
    record("pages_s", {"by_size": sizes, "by_history": lengths})


if __name__ == "__main__":
    main()
