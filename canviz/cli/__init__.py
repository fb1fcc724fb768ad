"""The `canviz` command. Each command imports what it needs when it runs, so help is instant."""

import gc
import sys

import typer

from canviz.cli import evaluate, experiment, inspect, launch, serve, train
from canviz.errors import InputError

BAD_INPUT = 2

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
    gc.set_threshold(20_000)  # at the usual 700, collecting takes a sixth of the time to import
    try:
        app(arguments, prog_name="canviz")
    except InputError as error:
        from canviz.cli.terminal import say

        say(f"Error: {error}", error=True)
        sys.exit(BAD_INPUT)
