"""`canviz.open`: a run folder, a recording or a user's own models, or some of them together."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from canviz.adapters.adapter import Adapter, adapters_in, with_adapters
from canviz.errors import InputError
from canviz.locations import DEMO
from canviz.runs.reader import read_run
from canviz.views.explorer import Explorer

Source = str | PathLike[str] | Adapter


def open_run(
    run: Source | Sequence[Adapter] | None = None,
    adapter: Source | Sequence[Source] | None = None,
) -> Explorer:
    """Return the `run`, opened: a folder, a recorded Parquet file or an adapter; else the demo.

    `adapter` sets more models beside those, on the same cases. It takes adapters, recordings, and
    Python files that make adapters. That is the only way in which a file is run.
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
    their_runs = (adapter.run_of_rows() for adapter in adapters)
    opened = opened or next(filter(None, their_runs), None) or read_run(DEMO)
    return Explorer(with_adapters(opened, adapters))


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
