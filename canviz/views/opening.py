"""`canviz.open`: a run folder, a recording or a user's own models, or some of them together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from canviz.adapters.adapter import Adapter, adapters_in, with_adapters
from canviz.errors import InputError
from canviz.locations import DEMO
from canviz.report.result import one_of
from canviz.runs.reader import read_run
from canviz.runs.run import Opening, Run
from canviz.views.explorer import Explorer

Source = str | PathLike[str] | Adapter


def open_run(
    run: Source | Sequence[Adapter] | None = None,
    adapter: Source | Sequence[Source] | None = None,
    output: str | None = None,
) -> Explorer:
    """Return the `run`, opened: a folder, a recorded Parquet file or an adapter; else the demo.

    `adapter` sets more models beside those, on the same cases. It takes adapters, recordings, and
    Python files that make adapters. That is the only way in which a file is run.
    `output` chooses among the outputs of a model that has several.
    """
    adapters, opened = [found for entry in _listed(adapter) for found in _adapters(entry)], None
    if (
        isinstance(run, Sequence)
        and not isinstance(run, str)
        and not all(isinstance(entry, Adapter) for entry in run)
    ):
        raise InputError("Several models are opened together as a list of adapters.")
    if isinstance(run, str | PathLike) and not _is_recording(Path(run)):
        opened = read_run(Path(run).expanduser())
    else:
        adapters = [found for entry in _listed(run) for found in _adapters(entry)] + adapters
    outputs = next((found.outputs() for found in adapters), []) if opened is None else []
    if output is not None and not outputs:
        raise InputError(f"There is no output {output!r} to choose: this run has only one.")

    opening = Opening()

    def at(name: str) -> Run:
        # Another model can stand beside the first only where it has the same label.
        able = [a for a in adapters if not name or name in (a.outputs() or outputs[:1])]
        their_runs = (found.run_of_rows(name) for found in able)
        cases = opened or next(filter(None, their_runs), None) or read_run(DEMO)
        by_output = {other: partial(at, other) for other in outputs}
        return with_adapters(replace(cases, output=name, outputs=by_output, opening=opening), able)

    return Explorer(at(one_of(output or outputs[0], outputs, "output") if outputs else ""))


def _listed(given: Source | Sequence[Source] | None) -> list[Source]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _adapters(source: Source) -> list[Adapter]:
    if isinstance(source, Adapter):
        return [source]
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"A {type(source).__name__} cannot be opened as it is. Describe it with canviz.adapt."
        )
    if not _is_recording(Path(source)):
        return adapters_in(Path(source).expanduser())
    from canviz.adapters.recording import Recording

    return [Recording(source)]
