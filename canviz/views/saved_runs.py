"""Runs on this machine, and how a link finds one again once its server has stopped."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from canviz.errors import InputError, WriteError
from canviz.locations import cache_folder
from canviz.runs.manifest import MANIFEST
from canviz.runs.writer import write_whole
from canviz.views.explorer import Explorer
from canviz.views.opening import open_run

RUNS_FOLDER = Path("runs")
_KEY = re.compile(r"(?:([\w-]{1,40})-)?[0-9a-f]{10}")


def key_of(explorer: Explorer) -> str:
    """The run's name and fingerprint, as `run=` has them."""
    return "-".join(filter(None, [_plain(explorer.run.name), explorer.fingerprint()]))


def nearby_runs() -> list[Path]:
    """The run folders one or two levels below the working folder, and the zips in runs/."""
    manifests = (
        p for depth in ("[!.]*", "[!.]*/[!.]*") for p in Path().glob(f"{depth}/{MANIFEST}")
    )
    return sorted([*(path.parent for path in manifests), *RUNS_FOLDER.glob("*.zip")])


def keep_copy(upload: Path) -> Path:
    """Copy an uploaded run or recording into runs/, unless it is there, and return its path."""
    open_run(upload)  # so that nothing else is kept
    content = upload.read_bytes()
    stems = chain([upload.stem], (f"{upload.stem}-{number}" for number in count(2)))
    paths = (RUNS_FOLDER / upload.with_stem(stem).name for stem in stems)
    try:
        path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
        RUNS_FOLDER.mkdir(exist_ok=True)
    except OSError as error:
        raise WriteError.of(RUNS_FOLDER / upload.name, error) from error
    write_whole(path, content)
    return path


def remember(key: str, path: Path) -> None:
    """Note where the run with this `key` is. If that fails, only a nearby run is found again."""
    with suppress(OSError, InputError):
        _note(key).parent.mkdir(parents=True, exist_ok=True)
        write_whole(_note(key), bytes(path.resolve()))


def reopen(key: str) -> Explorer | None:
    """The run with this `key`, from where it was last opened or from nearby, if it is unchanged."""
    for path in _places(key):
        with suppress(InputError):
            if key_of(explorer := open_run(path)) == key:
                return explorer
    return None


def _places(key: str) -> Iterator[Path]:
    if parts := _KEY.fullmatch(key):
        with suppress(OSError):
            yield Path(_note(key).read_text("utf-8", "surrogateescape"))
        yield from (p for p in nearby_runs() if parts[1] == _plain(p.name.removesuffix(".zip")))


def _note(key: str) -> Path:
    return cache_folder() / "runs" / key


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:40].strip("-")
