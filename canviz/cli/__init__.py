"""The `canviz` command. Each command imports what it needs when it runs, so help is instant."""

import gc
import sys

import typer

from canviz.cli import evaluate, experiment, inspect, launch, serve, train
from canviz.cli.exits import exit_status
from canviz.cli.terminal import tolerate_any_encoding
from canviz.interrupts import exiting_cleanly

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    serve.serve,
    train.train,
    train.sweep,
    train.score,
    evaluate.evaluate,
    inspect.explain,
    inspect.check,
    inspect.report,
    launch.export,
    launch.launch,
):
    app.command()(command)
app.add_typer(experiment.app, name="ab")


@app.callback(invoke_without_command=True)
def default(context: typer.Context) -> None:
    """Explain click-through models. With no command, open the demo in a browser."""
    if context.invoked_subcommand is None:
        serve.serve()


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, or else on the command line, and exit with its status."""
    gc.set_threshold(20_000)  # at the usual 700, collecting takes a sixth of the time to import
    tolerate_any_encoding()
    with exiting_cleanly():
        sys.exit(exit_status(lambda: app(arguments, prog_name="canviz")))
