"""The app's pages, drawn without a browser."""

import html
import re
import sys

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from canviz.locations import APP_FOLDER
from canviz.ui import background, library


def drawn(explorer, page, query):
    """The page's own HTML. The sidebar and the controls, which only list choices, are left out."""
    library.set_default(explorer)
    script = f"import runpy; runpy.run_path({str(APP_FOLDER / 'pages' / f'{page}.py')!r})"
    app, own_main = AppTest.from_string(script, default_timeout=120), sys.modules["__main__"]
    app.query_params.update(part.split("=") for part in query.split("&") if part)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(background, "later", lambda *_: None)
        patch.setattr("canviz.ui.widgets._MARKUP", lambda data, **_: st.html(data["html"]))
        app.run()
    sys.modules["__main__"] = own_main
    assert not app.exception, (page, query, app.exception[0].message, app.exception[0].stack_trace)
    blocks = (element.proto.body for element in app.get("html"))
    return " ".join(block for block in blocks if 'class="cv-control' not in block)


def words(explorer, page, query=""):
    """The page's text, as one line."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", drawn(explorer, page, query))).split())
