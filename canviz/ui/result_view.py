"""A measured answer's chart, figures and method."""

import streamlit as st

from canviz.report.result import Result
from canviz.ui import widgets


def show_result(result: Result, key: str) -> None:
    if figure := result.figure():
        widgets.chart(figure, key)
    if len(result.rows):
        widgets.table(*result.spelt_table())
    widgets.caption(result.method)
    if result.recipe:
        widgets.text("To see whether training can recover a loss, train these and run this again:")
        st.code(result.recipe, "toml")
