"""Where uploaded files are kept while the server runs."""

import atexit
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


def saved(upload: UploadedFile) -> Path:
    """The path of a file that holds all of `upload`, under its own name."""
    try:
        path = _uploads().path / upload.file_id / Path(upload.name).name
        path.parent.mkdir(exist_ok=True)
        if not path.exists():
            write_whole(path, upload.getvalue())
    except OSError as error:
        raise WriteError.of(upload.name, error) from error
    return path


def remove_leftovers() -> None:
    """Delete the uploads of this user's servers that were killed."""
    remove_abandoned(Path(tempfile.gettempdir()), _PREFIX)


@cache
def _uploads() -> Scratch:
    """Private to the user who runs the server, and removed when it stops."""
    folder = Scratch(Path(tempfile.gettempdir()), _PREFIX)
    atexit.register(folder.remove)
    return folder
