"""Where the app's own files are: beside the package in a checkout, inside it once installed."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
APP_FOLDER = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent
DEMO = APP_FOLDER / "models" / "demo"


def cache_folder() -> Path:
    """Where the app keeps what must outlast it: CANVIZ_CACHE, or else the system's usual place."""
    from platformdirs import user_cache_path  # late: opening a run does not need it

    return Path(os.environ.get("CANVIZ_CACHE") or user_cache_path("canviz", appauthor=False))
