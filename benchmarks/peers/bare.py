"""The least that Streamlit can do for a click: one line of text, or three small charts as well."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

st.button("Next")
clicks = st.session_state["clicks"] = st.session_state.get("clicks", 0) + 1
st.html(f"<p class='cv-answer'>{clicks}</p>")
for number in range(3 if "charts" in st.query_params else 0):
    bars = go.Bar(y=np.random.default_rng(clicks).random(20))
    st.plotly_chart(
        go.Figure(bars, {"title": f"{number}: {clicks}", "height": 250}), key=str(number)
    )
