"""Where uploaded files are kept while the server runs."""

import tempfile
from functools import cache
from pathlib import Path

from streamlit.runtime.uploaded_file_manager import UploadedFile


def saved(upload: UploadedFile) -> Path:
    path = Path(_uploads().name) / upload.file_id / Path(upload.name).name
    if not path.exists():
        path.parent.mkdir()
        path.write_bytes(upload.getbuffer())
    return path


@cache
def _uploads() -> tempfile.TemporaryDirectory[str]:
    """Private to the user who runs the server, and removed when it stops."""
    return tempfile.TemporaryDirectory(prefix="canviz-uploads-")
