"""Files that a page reads. The address names each, so it outlasts a reload and a change of page."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from canviz.errors import InputError
from canviz.report.html import control
from canviz.report.panel import address
from canviz.ui import url, widgets
from canviz.views import uploads

_UPLOAD = "upload:"


def upload_box(label: str, key: str, clears: Sequence[str] = ()) -> Path | None:
    """The file under `key`, or a box to upload one. A new file `clears` the keys on the old."""
    if path := _named(key):
        _chip(label, key, path, clears)
        return path

    def keep() -> None:
        if upload := st.session_state[f"upload {key}"]:
            try:
                named = _UPLOAD + uploads.save(upload)
            except InputError as problem:
                st.session_state[f"problem with {key}"] = str(problem)
            else:
                url.follow(address(**dict.fromkeys(clears), **{key: named}))

    st.file_uploader(label, key=f"upload {key}", on_change=keep)
    if problem := st.session_state.pop(f"problem with {key}", None):
        widgets.error(problem)
    return None


def path_box(
    label: str, key: str, nearby: Sequence[str], clears: Sequence[str] = ()
) -> Path | None:
    """The same for a file on the server's machine: one of `nearby`, or any other."""
    path = _named(key)
    if path and st.query_params[key].startswith(_UPLOAD):
        _chip(label, key, path, clears)
    else:
        link = address(**dict.fromkeys(clears))
        widgets.text_box(label, key, "Choose, or type any path", link=link, suggestions=nearby)
    return path


def _named(key: str) -> Path | None:
    if not (text := st.query_params.get(key)) or "\0" in text:
        return None
    if not text.startswith(_UPLOAD):
        return Path(text).expanduser() if text.startswith(("~/", "~\\")) else Path(text)
    if (path := uploads.find(text.removeprefix(_UPLOAD))) is None:
        widgets.notice("An upload is kept only until the server stops. Upload the file again.")
    return path


def _chip(label: str, key: str, path: Path, clears: Sequence[str]) -> None:
    st.html(control("file", label, path.name, address(**dict.fromkeys([key, *clears]))))
