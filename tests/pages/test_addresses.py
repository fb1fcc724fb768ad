"""Any address gives a page or a message. Run without a browser, to try many."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamlit.testing.v1 import AppTest

from canviz.locations import APP_FOLDER

KEYS = {
    "case": "case hide add candidate set tab order strip by list view order_by pool "
    "search among sort rows rival find type field",
    "cases": "list slice search among sort page",
    "gates": "gate unit slice tab shut stuck temperature shift",
    "heads": "head",
    "attention": "tab unit cases",
    "overview": "run",
    "training": "run",
    "compare": "run tab slices",
    "fields": "tab case slice minus link",
    "launch": "tab check step lift rate seen salt treated users log",
    "data": "job tab files data items dates share models epochs name folder",
}
PLAUSIBLE = (
    "0|1|-1|5|1e99|nan|99999999999999999999|0,1|0:1|9:1|hour:03|hour:|can|din|pool|fields|shares|top|"
    "what-if|trial|trust|cost|business|mattered|effect|All|Empty history|History length: under 5|"
    "slices|worth|wins|shift|learned|case|ab|split|stale|co-action|targets|result|upload:0|-user|open"
)
AS_IN_THE_SHELL = """
import runpy
from canviz.ui import widgets
with widgets.errors():
    runpy.run_path({!r})
"""
VALUES = st.text(max_size=4) | st.sampled_from(PLAUSIBLE.split("|"))


@pytest.mark.parametrize("page", KEYS)
@settings(max_examples=12)
@given(data=st.data())
def test_any_address_gives_a_page_or_a_message(family, page, data):
    keys = st.sampled_from([*KEYS[page].split(), "model", "against"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("canviz.ui.library.default_run", lambda: family)
        patch.setattr("canviz.ui.widgets._MARKUP", lambda **_: None)
        patch.setattr("canviz.ui.background.later", lambda *_: None)
        app = AppTest.from_string(
            AS_IN_THE_SHELL.format(str(APP_FOLDER / "pages" / f"{page}.py")), default_timeout=60
        )
        app.query_params.update({"model": "can-fields"} if page == "fields" else {})
        app.query_params.update(data.draw(st.dictionaries(keys, VALUES, max_size=4)))
        assert not app.run().exception
    html = " ".join(element.proto.body for element in app.get("html"))
    if app.query_params.get("run") in (None, "", [""]):
        assert app.title or "<h1>" in html
    else:
        assert "cannot find" in html
