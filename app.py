"""`streamlit run app.py` opens the demo, or the run folder named by CANVIZ_RUN."""

import streamlit as st
from starlette.middleware import Middleware

from canviz.ui.access import Guard
from canviz.ui.shell import main

app = st.App(main, middleware=[Middleware(Guard)])
