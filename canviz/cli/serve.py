"""`canviz serve`."""

from typing import Annotated

import typer

import canviz
from canviz.cli.arguments import Adapters, RunFolder
from canviz.cli.terminal import opened


def serve(
    run: RunFolder = None,
    adapter: Adapters = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, show_default="the first free from 8501")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, the app needs a token and is read-only.")
    ] = "127.0.0.1",
    url: Annotated[
        str | None, typer.Option(help="Behind a proxy: the address at which browsers find the app.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Open a run in the browser."""
    canviz.serve(opened(run, adapter), port, host, browser=not no_browser, wait=True, url=url)
