"""The real server, and a real browser on it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
WAIT = 90_000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(*arguments, command=(sys.executable, "-m", "canviz"), port=None, **popen):
    """Yields the address that `canviz serve` prints, and its process."""
    options = "--port", str(port or free_port()), "--no-browser"
    whole = [*command, "serve", *map(str, arguments), *options]
    with subprocess.Popen(whole, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            yield process.stdout.readline().removeprefix("canviz is at ").strip(), process
        finally:
            process.terminate()


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:  # with no path, Playwright uses its own download
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def wait_for_port(port, process):
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)


def settle(page):
    """Wait until the page has its answer and the script has stayed at rest for a moment."""
    page.locator(".cv-answer, .cv-error, [data-testid=stException]").first.wait_for(timeout=WAIT)
    for _ in range(2):
        page.wait_for_timeout(100)
        page.locator("[data-test-script-state=notRunning]").wait_for(timeout=WAIT)
