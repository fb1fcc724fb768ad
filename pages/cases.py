"""Which cases are worth opening?"""

import streamlit as st

from canviz.report.panel import address
from canviz.ui import url, viewer, widgets
from canviz.views.case_list import FIRST_PRESET

st.title("Cases", anchor=False)
cases, from_the_top = viewer.case_list(FIRST_PRESET), address(page=None, among=None)
widgets.show(cases.headline())
presets = {name: name for name in cases.presets}
widgets.switch("Preset", "list", presets, clears=("page", "sort", "among"))
with st.container(horizontal=True):
    widgets.text_box("Search", "search", cases.search_hint, link=from_the_top)
    viewer.where(link=from_the_top)
widgets.show(cases.panel(url.choice("page", int, 1)))
