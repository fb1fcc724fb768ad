"""What is loaded, how good is it, and what needs a look?"""

import streamlit as st

from canviz.ui import viewer, widgets

explorer, models = viewer.explorer(), viewer.models()
overview = explorer.overview(models[0], models[-1])

st.title("Overview", anchor=False)
viewer.warn()
opening = st.container()  # filled after the bars, which need not wait for the interval
left, right = st.columns([3, 2], gap="medium")
with left:
    widgets.show(overview.bars_panel())
with opening:
    widgets.answer(*overview.sentences())
with right:
    widgets.chart(overview.figure(), "scores")
widgets.show(overview.cases_panel())
with widgets.progress() as progress:
    widgets.show(explorer.overview(progress=progress).faults_panel())
widgets.show(overview.contents_panel())
