"""canviz explains click-through models that read a user's behaviour history."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from canviz.errors import InputError

if TYPE_CHECKING:
    from canviz.abtest import ab_groups, ab_result, ab_size
    from canviz.adapters.checkpoints import load_checkpoint
    from canviz.adapters.libraries import deepctr_din, fuxictr_din, import_deepctr, rechub_din
    from canviz.adapters.module_adapter import ModuleAdapter as adapt
    from canviz.adapters.recording import Recording as recorded
    from canviz.ui.server import serve
    from canviz.views.opening import open_run as open
    from canviz.views.sweep import Sweep as open_sweep

__all__ = [
    "InputError",
    "ab_groups",
    "ab_result",
    "ab_size",
    "adapt",
    "deepctr_din",
    "fuxictr_din",
    "import_deepctr",
    "load_checkpoint",
    "open",
    "open_sweep",
    "rechub_din",
    "recorded",
    "serve",
]
_HOMES = {
    "adapters.checkpoints": ("load_checkpoint",),
    "adapters.libraries": ("deepctr_din", "fuxictr_din", "import_deepctr", "rechub_din"),
    "adapters.module_adapter": ("adapt",),
    "adapters.recording": ("recorded",),
    "abtest": ("ab_groups", "ab_result", "ab_size"),
    "views.opening": ("open",),
    "views.sweep": ("open_sweep",),
    "ui.server": ("serve",),
}
_CALLED = {
    "adapt": "ModuleAdapter",
    "recorded": "Recording",
    "open": "open_run",
    "open_sweep": "Sweep",
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that importing canviz costs nothing."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"canviz.{home}"), _CALLED.get(name, name))
    raise AttributeError(f"module 'canviz' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
