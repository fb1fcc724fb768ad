"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[
    Path | None,
    typer.Argument(help="A run folder, or a recording in Parquet.", show_default="the demo"),
]
Output = Annotated[
    str | None, typer.Option(help="Which output, if your model has several.", show_default=False)
]
Adapters = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE.py", help="Run this file, and open the models that it adapts. Repeatable."
    ),
]
Data = Annotated[
    Path, typer.Argument(help="An event log, sessions, impressions, or prepared rows.")
]
Items = Annotated[Path | None, typer.Option(help="A table of item names and fields.")]
Users = Annotated[Path | None, typer.Option(help="A table of user fields.")]
Test = Annotated[Path | None, typer.Option(help="Prepared rows to test on, used whole.")]
Device = Annotated[str | None, typer.Option(show_default="cuda when present, else cpu")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="One of the run's models.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
ColumnFlags = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="A column's role, by header or by position from 1: user, item, time, behaviour, "
        "label, second_label, history, shown, clicked, name, category, number, categorical, "
        "tags, field, ignore, quantity. ROLE=none switches a guess off.",
    ),
]
ItemColumnFlags = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="The same for --items: item, name, category, number, categorical, tags, field, "
        "ignore.",
    ),
]
UserColumnFlags = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=NAME",
        help="The same for --users: user, history, number, categorical, tags, field, ignore.",
    ),
]
HistoryOrder = Annotated[
    str | None, typer.Option(help="oldest-first or newest-first, for the lists in prepared rows.")
]
Encoding = Annotated[str | None, typer.Option(help="Such as gbk or cp1250.", show_default="found")]
DateOrder = Annotated[
    str | None, typer.Option(help="day-first or month-first, for dates such as 02/03/2024.")
]
DecimalMark = Annotated[str | None, typer.Option(help="point or comma, for numbers such as 1,234.")]
