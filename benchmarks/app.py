"""Launch to first chart, and click to repaint, in headless Chromium beside the best peers."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import Browser, Page

from benchmarks.common import FOLDER, PEER_PYTHON, record
from tests.support.app import chromium, free_port, wait_for_port

LAUNCHES = 3
CLICKS = 20
READING_MS = 1_000
PLOTLY = ".js-plotly-plot .main-svg"

# From the click until each of the watched parts has changed and the next frame is painted.
TIME_CLICK = """async ([button, watched]) => {
    const read = () => watched.map((selector) => document.querySelector(selector)?.textContent);
    const frame = () => new Promise(requestAnimationFrame);
    const before = read(), began = performance.now();
    button.click();
    while (read().some((text, n) => !text || text === before[n])) {
        if (performance.now() - began > 5000) return null;
        await frame();
    }
    await new Promise((painted) => setTimeout(painted));
    return performance.now() - began;
}"""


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
    with subprocess.Popen([*command, str(port)], **quiet) as process:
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


def click_times(page: Page, button: str, watched: list[str], pause: int) -> dict[str, int]:
    taken = []
    for _ in range(CLICKS + 2):
        page.wait_for_timeout(pause)
        handle = page.locator("button", has_text=button).first.element_handle()
        taken.append(page.evaluate(TIME_CLICK, [handle, watched]))
    taken = [ms for ms in taken[2:] if ms]
    return {"median_ms": round(statistics.median(taken)), "slowest_ms": round(max(taken))}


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
                found[name] = click_times(page, "Next", [watched], 300)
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
        with launched(browser, ours) as (page, _, process):
            page.get_by_role("link", name="Case", exact=True).click()
            page.locator(".cv-rows").first.wait_for()
            # Neighbouring cases can share a history, but not its effects.
            watched = [".cv-answer", ".cv-history"]
            result["next_case"] = click_times(page, "Next", watched, READING_MS)
            result["next_case_with_no_pause"] = click_times(page, "Next", watched, 0)
            for name in ("Gates", "Heads", "Attention", "Compare", "Cases"):
                page.get_by_role("link", name=name, exact=True).first.click()
                page.wait_for_timeout(1_500)
            result["server_memory_mb"] = process.memory_info().rss // 2**20
        with launched(browser, commands["explainerdashboard"]) as (page, _, _):
            watched = [
                "[id^=contributions-graph] .js-plotly-plot",
                "div[id^=contributions-table-] table",
            ]
            result["explainerdashboard_next_row"] = click_times(page, "Random", watched, READING_MS)
        result["bare_streamlit_page"] = bare_page(browser)
    record("app", result)


if __name__ == "__main__":
    main()
