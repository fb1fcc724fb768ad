"""Start the app's server, in the process that holds the models."""

import html
import os
import runpy
import socket
import sys
import threading
import time
import tomllib
import webbrowser
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import streamlit as st
import uvicorn
from streamlit.web import bootstrap

import canviz
from canviz.errors import InputError
from canviz.interrupts import exiting_cleanly
from canviz.locations import APP_FOLDER
from canviz.ui import access, background, library, proxies
from canviz.views import uploads
from canviz.views.explorer import Explorer

FIRST_PORT = 8501


@dataclass(frozen=True)
class _Server:
    host: str
    port: int
    thread: threading.Thread

    def address(self, name: str, **query: str) -> str:
        root = f"http://{f'[{name}]' if ':' in name else name}:{self.port}"
        base = st.get_option("server.baseUrlPath").strip("/")
        return self.link(f"{root}/{base}" if base else root, **query)

    def link(self, root: str, **query: str) -> str:
        query |= {} if access.is_loopback(self.host) else {"token": access.token()}
        return f"{root}/?{urlencode(query)}" if query else root


_running: list[_Server] = []  # Streamlit allows one in a process


def serve(
    run: Any = None,
    port: int | None = None,
    host: str = "127.0.0.1",
    browser: bool = True,
    wait: bool | None = None,
    url: str | None = None,
) -> str:
    """Show a `run`, or anything that `canviz.open` takes, in the app. Returns its address.

    It listens on `host` and `port`, by default the first free from 8501, and opens a `browser`.
    In a script it waits for Ctrl-C. In a notebook it returns at once, and later calls show their
    runs on the same server. `wait` overrides that. Behind a proxy, `url` is the address at which
    browsers find it, such as "https://example.org/canviz".
    """
    explorer, query = run if isinstance(run, Explorer) else canviz.open(run), {}
    if _running:
        server, query = _running[0], {"run": library.keep_open(explorer)}
        if host != server.host or port not in (None, server.port):
            raise InputError(
                f"This process already serves the app on {server.host}, port {server.port}."
            )
    else:
        library.set_default(explorer)
        _running.append(server := _start(host, port, url))
        background.prepare_overview(explorer)
    if url:
        proxies.name(url, server.port)
    everywhere = host in ("0.0.0.0", "::")  # noqa: S104
    address = server.address(socket.gethostname() if everywhere else host, **query)
    if named := proxies.named():
        address = server.link(named.geturl(), **query)
    print(f"canviz is at {address}", flush=True)
    if not access.is_loopback(host):
        print("Anyone with this link can see the run's data. The app is read-only.", flush=True)
    elif not named:
        _offer_proxy(server.port, query)
    if browser:
        webbrowser.open(server.address("127.0.0.1" if everywhere else host, **query))
    interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    try:
        with exiting_cleanly():  # so that uploads are removed, and training jobs saved
            while (not interactive if wait is None else wait) and server.thread.is_alive():
                time.sleep(0.5)
    except KeyboardInterrupt:
        print()
    return address


def _offer_proxy(port: int, query: dict[str, str]) -> None:
    """We cannot know the site of a remote notebook, but a link within that site needs none."""
    secret = {"token": access.token()}
    if "ipykernel" not in sys.modules:
        print(f"Behind a proxy, add ?{urlencode(secret)} to its address.", flush=True)
        return
    from IPython.display import HTML, display

    link = f"{proxies.jupyter_path(port)}/?{urlencode(query | secret)}"
    words = "On a remote machine, open it through jupyter-server-proxy"
    display(HTML(f'<a href="{html.escape(link)}" target="_blank">{words}</a>'))


def _start(host: str, port: int | None, url: str | None) -> _Server:
    # Read when torch loads. Its idle threads would otherwise spin, on cores that the browser needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    listener = _listen(host, port)
    uploads.remove_leftovers()
    port = listener.getsockname()[1]
    proxies.name(url, port)
    options = dict(
        _flat(tomllib.loads((APP_FOLDER / ".streamlit" / "config.toml").read_text("utf-8")))
    )
    options |= {"server.address": host, "server.port": port, "server.headless": True}
    bootstrap.load_config_options(options | {"logger.level": "warning"})
    app = runpy.run_path(str(APP_FOLDER / "app.py"))["app"]
    config = uvicorn.Config(app, log_config=None, access_log=False, ws_per_message_deflate=False)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    if not server.started:
        raise InputError(
            "The app could not start. Is another Streamlit app running in this process?"
        )
    return _Server(host, port, thread)


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


def _listen(host: str, wanted: int | None) -> socket.socket:
    family, reason = socket.AF_INET6 if ":" in host else socket.AF_INET, ""
    for port in [wanted] if wanted else range(FIRST_PORT, FIRST_PORT + 100):
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            reason = (error.strerror or "").partition(" (")[0]
        else:
            # Connections inherit this. Without it, small messages wait 40 ms for an
            # acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(f"Cannot listen on {host}, port {wanted or FIRST_PORT}: {reason}.")
