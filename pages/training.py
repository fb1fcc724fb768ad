"""When did it go wrong?"""

import streamlit as st

from canviz.ui import viewer, widgets

explorer, (model, *beside) = viewer.explorer(), viewer.models()

st.title("Training", anchor=False)
viewer.warn()
widgets.show(explorer.training(model).panel(*beside))
