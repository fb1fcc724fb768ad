"""`canviz serve`."""

from typing import Annotated

import typer

from canviz.cli.arguments import RunFolder


def serve(
    run: RunFolder = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, show_default="the first free from 8501")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, the app needs a token and is read-only.")
    ] = "127.0.0.1",
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Open a run in the browser."""
    from canviz.ui.server import run_server

    run_server(run, host, port, browser=not no_browser)
