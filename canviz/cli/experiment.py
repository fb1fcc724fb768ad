"""`canviz ab`: split users, size a test, and read its log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import canviz
from canviz.cli.arguments import AsJson, Overwrite, RunFolder
from canviz.cli.terminal import opened, say, say_json, say_result

if TYPE_CHECKING:
    from canviz.report.result import Measurement

app = typer.Typer(
    help="An A/B test: split users, size it, and read its log.", rich_markup_mode=None
)

Treated = Annotated[int, typer.Option(help="The percentage of users in the treatment.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=NAME", help="user, arm, label, impressions or item."),
]


@app.command()
def split(
    users: Annotated[Path, typer.Argument(help="A table with a column of user ids.")],
    salt: Annotated[str, typer.Option(help="A new one for each experiment.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    treated: Treated = 50,
    column: Columns = None,
    overwrite: Overwrite = False,
) -> None:
    """Put each user in one of 100 groups and one of two arms."""
    from canviz.abtest.log import read_users
    from canviz.runs.writer import check_output, write_whole
    from canviz.tables.export import safe_csv

    check_output(out, overwrite)
    table = canviz.ab_groups(read_users(users, _told(column)), salt, treated)
    write_whole(out, safe_csv(table))
    say(
        f"Wrote {len(table):,} users to {out}: {(table['arm'] == 'treatment').sum():,} are treated."
    )


@app.command()
def size(
    run: RunFolder = None,
    lift: Annotated[float, typer.Option(help="Relative: 0.02 is 2%.")] = 0.02,
    rate: Annotated[
        float | None, typer.Option(help="The click rate now.", show_default="the run's")
    ] = None,
    impressions: Annotated[
        float | None, typer.Option(help="A user's, on average.", show_default="1, or the run's")
    ] = None,
    power: float = 0.8,
    as_json: AsJson = False,
) -> None:
    """The users needed to detect a lift."""
    _show(
        canviz.ab_size(lift, rate, impressions, power, opened(run) if rate is None else None),
        as_json,
    )


@app.command()
def result(
    log: Annotated[
        Path, typer.Argument(help="Rows of user, arm and clicks, and perhaps impressions and item.")
    ],
    control: Annotated[str | None, typer.Option(help="The control arm's name.")] = None,
    treated: Treated = 50,
    column: Columns = None,
    as_json: AsJson = False,
) -> None:
    """The lift, with an interval by user, after checks of the split."""
    _show(canviz.ab_result(log, control, treated, **_told(column)), as_json)


def _told(flags: list[str] | None) -> dict[str, str]:
    from canviz.abtest.columns import require_experiment_roles
    from canviz.ingest.options import parse_column_flags

    told = {role: names[-1] for role, names in parse_column_flags(flags or []).items()}
    require_experiment_roles(told)
    return told


def _show(answer: Measurement, as_json: bool) -> None:
    if as_json:
        say_json(answer.to_dict())
    else:
        say_result(answer)
