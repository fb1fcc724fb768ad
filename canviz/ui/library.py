"""The runs that this server has open. Viewers share them, and choose among them by key."""

import hashlib
import os
from collections import OrderedDict
from pathlib import Path

import canviz
from canviz.views.explorer import Explorer

RUN_VARIABLE = "CANVIZ_RUN"
MOST_OPEN = 8

_default: list[Explorer] = []
_opened: OrderedDict[str, Explorer] = OrderedDict()


def set_default(explorer: Explorer) -> None:
    _default[:] = [explorer]


def default_run() -> Explorer:
    if not _default:
        set_default(canviz.open(os.environ.get(RUN_VARIABLE)))
    return _default[0]


def open_run(path: Path) -> str:
    """A run folder or a recording. Neither can hold code."""
    return keep_open(canviz.open(path))


def keep_open(explorer: Explorer) -> str:
    digest = hashlib.sha256(explorer.about.model_dump_json().encode())
    for name, member in explorer.run.members.items():
        digest.update(f"{name}{member.anatomy}".encode() + member.logits.tobytes())
    key = digest.hexdigest()[:10]
    _opened[key] = explorer
    if len(_opened) > MOST_OPEN:
        _opened.popitem(last=False)
    return key


def find(key: str) -> Explorer | None:
    return _opened.get(key)
