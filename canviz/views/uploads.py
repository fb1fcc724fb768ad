"""Where uploaded files are kept while the server runs."""

import atexit
import secrets
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from canviz.errors import WriteError
from canviz.runs.scratch import Scratch, remove_abandoned
from canviz.runs.writer import write_whole

if TYPE_CHECKING:
    from streamlit.runtime.uploaded_file_manager import UploadedFile

_PREFIX = "canviz-uploaded-"
_paths: dict[str, Path] = {}


def save(upload: UploadedFile) -> str:
    """Keep all of `upload`, under its own name, and return the key by which to `find` it."""
    key = secrets.token_hex(8)
    try:
        path = _uploads().path / key / Path(upload.name).name
        path.parent.mkdir()
        write_whole(path, upload.getvalue())
    except OSError as error:
        raise WriteError.of(upload.name, error) from error
    _paths[key] = path
    return key


def find(key: str) -> Path | None:
    """The upload with this `key`, unless it was made to another server."""
    return _paths.get(key)


def remove_leftovers() -> None:
    """Delete the uploads of this user's servers that were killed."""
    remove_abandoned(Path(tempfile.gettempdir()), _PREFIX)


@cache
def _uploads() -> Scratch:
    """Private to the user who runs the server, and removed when it stops."""
    folder = Scratch(Path(tempfile.gettempdir()), _PREFIX)
    atexit.register(folder.remove)
    return folder
