"""Launch to first chart, and click to repaint, in headless Chromium beside the best peers."""

import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urljoin, urlsplit

import psutil
from playwright.sync_api import Browser, Page

from benchmarks.common import FOLDER, PEER_PYTHON, record
from tests.support.app import chromium, free_port, settle, wait_for_port
from tests.support.clicks import click_mark

LAUNCHES = 3
ROUNDS = 2  # the peer and canviz take turns, so that both meet the same load on the machine
CLICKS = 10
READING_MS = 1_000
PLOTLY = ".js-plotly-plot .main-svg"
AT_ONCE = [".cv-case", ".cv-history"]  # cards, table and gate strip
WHOLE = [*AT_ONCE, ".cv-answer"]
PEERS_ROW = ["[id^=contributions-graph] .js-plotly-plot", "div[id^=contributions-table-] table"]

# From the next click until each of the watched parts has changed and the next frame is painted.
START_WATCH = """(watched) => {
    const read = () => watched.map((selector) => document.querySelector(selector)?.textContent);
    const frame = () => new Promise(requestAnimationFrame);
    const before = read();
    window.watch = new Promise((clicked) => {
        for (const type of ["mouseup", "click"]) {
            addEventListener(type, () => clicked(performance.now()), { capture: true, once: true });
        }
    }).then(async (began) => {
        while (read().some((text, n) => !text || text === before[n])) {
            if (performance.now() - began > 5000) return null;
            await frame();
        }
        await new Promise((painted) => setTimeout(painted));
        return performance.now() - began;
    });
}"""
Times = list[float | None]


@contextmanager
def launched(
    browser: Browser, command: list[str]
) -> Iterator[tuple[Page, list[float], psutil.Process]]:
    """The page, and the seconds until its first chart and its first Plotly chart are painted."""
    port, page = free_port(), browser.new_page(viewport={"width": 1280, "height": 900})
    if command[0] == PEER_PYTHON:  # peers ask for fonts and styles from other hosts
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # The peers were compiled when pip installed them, so canviz's checkout may be too.
    compiling = {
        key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"
    }
    with subprocess.Popen([*command, str(port)], env=compiling, **quiet) as process:
        try:
            wait_for_port(port, process)
            page.goto(f"http://127.0.0.1:{port}", wait_until="commit")
            seconds = []
            for drawn in (f"{PLOTLY}, .cv-quality i", PLOTLY):
                page.wait_for_function("s => document.querySelector(s)", arg=drawn, timeout=120_000)
                page.evaluate(
                    "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
                )
                seconds.append(time.perf_counter() - began)
            yield page, seconds, psutil.Process(process.pid)
        finally:
            page.close()
            process.terminate()


def timed(page: Page, click: Callable[[], object], watched: list[str]) -> float | None:
    page.evaluate(START_WATCH, watched)
    click()
    return page.evaluate("watch")


def clicks(page: Page, button: str, watched: list[str], pause: int) -> Times:
    """The first click warms up, and does not count."""
    taken = []
    for _ in range(CLICKS + 1):
        page.wait_for_timeout(pause)
        click = partial(page.locator(button).first.evaluate, "button => button.click()")
        taken.append(timed(page, click, watched))
    return taken[1:]


def summary(taken: Times) -> dict[str, int]:
    """A click that changes nothing, as when the peer draws the same row again, has no time."""
    found = [ms for ms in taken if ms]
    return {"median_ms": round(statistics.median(found)), "slowest_ms": round(max(found))}


def open_page(page: Page, link: str) -> None:
    page.goto(urljoin(page.url, link))
    settle(page)


def case_clicks(page: Page, turn: int) -> Iterator[tuple[str, Times]]:
    """No case is opened twice, and neighbours in this list share no history."""
    parts = iter(range(1 + 10 * turn, 100))
    for name, button, watched, pause in (
        ("next_case", "[data-name=Next]", WHOLE, READING_MS),
        ("next_case_with_no_pause", "[data-name=Next]", WHOLE, 0),
        ("next_case_at_once", "[data-name=Next]", AT_ONCE, 0),
        ("previous_case", "[data-name=Previous]", WHOLE, 0),
        ("previous_case_at_once", "[data-name=Previous]", AT_ONCE, 0),
        ("hide", ".cv-row a", [".cv-history", ".cv-story:has(.cv-answer) + .cv-case"], 0),
        ("hide_at_once", ".cv-row a", [".cv-history"], 0),
    ):
        open_page(page, f"cases?page={next(parts)}")
        page.locator(".cv-list tbody a").nth(25).click()
        page.locator(".cv-story .cv-answer").wait_for()
        yield name, clicks(page, button, watched, pause)
    for name, watched in (("row_of_cases", WHOLE), ("row_of_cases_at_once", AT_ONCE)):
        open_page(page, f"cases?page={next(parts)}")
        taken = []
        for row in range(CLICKS + 1):
            link = page.locator(".cv-list tbody a").nth(3 * row)
            taken.append(timed(page, partial(link.evaluate, "row => row.click()"), watched))
            page.go_back()
            page.locator(".cv-list").wait_for()
            settle(page)
        yield name, taken[1:]


def gate_clicks(page: Page, turn: int, watched: str) -> Times:
    open_page(page, "gates")
    taken, bars = [], ".js-plotly-plot >> nth=0 >> .barlayer .point"
    for gate in range(turn * (CLICKS + 1), (turn + 1) * (CLICKS + 1)):
        click = partial(click_mark, page, f"{bars} >> nth={gate}")
        taken.append(timed(page, click, [watched]))
        settle(page)
    return taken[1:]


def bare_page(browser: Browser) -> dict[str, object]:
    """With canviz's own settings, from the repository's .streamlit folder."""
    script = str(FOLDER / "peers" / "bare.py")
    port, found = free_port(), {}
    command = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        script,
        "--server.headless=true",
        f"--server.port={port}",
    ]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=FOLDER.parent) as process,
        browser.new_page() as page,
    ):
        try:
            wait_for_port(port, process)
            for name, query, watched in (
                ("text", "", ".cv-answer"),
                ("three_charts", "?charts", ".st-key-2 .gtitle"),
            ):
                page.goto(f"http://127.0.0.1:{port}/{query}")
                page.locator(watched).wait_for()
                found[name] = summary(clicks(page, "button:has-text('Next')", [watched], 300))
        finally:
            process.terminate()
    return found


def main() -> None:
    ours = [sys.executable, "-m", "canviz", "serve", "--no-browser", "--port"]
    commands = {"canviz": ours} | {
        name: [PEER_PYTHON, str(FOLDER / "peers" / "dashboard.py"), name]
        for name in ("shapash", "explainerdashboard")
    }
    launches: dict[str, list[list[float]]] = {name: [] for name in commands}
    result: dict[str, object] = {}
    with chromium() as browser:
        for _ in range(LAUNCHES):
            for name, command in commands.items():
                with launched(browser, command) as (_, seconds, _):
                    launches[name].append(seconds)
        for n, key in enumerate(("launch_to_first_chart_s", "launch_to_first_plotly_chart_s")):
            result[key] = {
                name: round(statistics.median(run[n] for run in runs), 2)
                for name, runs in launches.items()
            }
        taken: dict[str, Times] = defaultdict(list)
        with (
            launched(browser, ours) as (page, _, process),
            launched(browser, commands["explainerdashboard"]) as (peer, _, _),
        ):
            for turn in range(ROUNDS):
                peer.bring_to_front()
                random = "button:has-text('Random')"
                taken["explainerdashboard_next_row"] += clicks(peer, random, PEERS_ROW, READING_MS)
                page.bring_to_front()
                for name, times in case_clicks(page, turn):
                    taken[name] += times
                taken["gate"] += gate_clicks(page, 2 * turn, ".stMain .cv-table")
                taken["gate_with_cost"] += gate_clicks(
                    page, 2 * turn + 1, ".st-key-gate-cost .cv-table"
                )
            for name in ("heads", "attention", "compare"):
                open_page(page, name)
            result["server_memory_mb"] = process.memory_info().rss // 2**20
        result |= {name: summary(times) for name, times in taken.items()}
        result["bare_streamlit_page"] = bare_page(browser)
    record("app", result)


if __name__ == "__main__":
    main()
