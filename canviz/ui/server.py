"""Start the app's server."""

import socket
import threading
import time
import webbrowser
from pathlib import Path

from streamlit.web import cli

import canviz
from canviz.errors import InputError
from canviz.locations import APP_FOLDER
from canviz.ui import access, library

FIRST_PORT = 8501


def run_server(run: Path | None, host: str, port: int | None, browser: bool) -> None:
    library.set_default(canviz.open(run))
    port = _free_port(host, port)
    everywhere = host in ("0.0.0.0", "::")  # noqa: S104
    local = "127.0.0.1" if everywhere else host
    query = "" if access.is_loopback(host) else f"/?token={access.token()}"

    def address(name: str) -> str:
        return f"http://{f'[{name}]' if ':' in name else name}:{port}{query}"

    def announce() -> None:
        while not _listening(local, port):
            time.sleep(0.05)
        print(f"canviz is at {address(socket.gethostname() if everywhere else host)}", flush=True)
        if query:
            print("Anyone with this link can see the run's data. The app is read-only.", flush=True)
        if browser:
            webbrowser.open(address(local))

    threading.Thread(target=announce, daemon=True).start()
    options = {
        "server.address": host,
        "server.port": port,
        "server.headless": True,
        "logger.hideWelcomeMessage": True,  # which would look up this machine's public address
        "logger.level": "warning",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    cli.main(["run", str(APP_FOLDER / "app.py"), *flags], "streamlit")


def _free_port(host: str, wanted: int | None) -> int:
    family, reason = socket.AF_INET6 if ":" in host else socket.AF_INET, ""
    for port in [wanted] if wanted else range(FIRST_PORT, FIRST_PORT + 100):
        try:
            socket.create_server((host, port), family=family).close()
        except OSError as error:
            reason = (error.strerror or "").partition(" (")[0]
        else:
            return port
    raise InputError(f"Cannot listen on {host}, port {wanted or FIRST_PORT}: {reason}.")


def _listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
