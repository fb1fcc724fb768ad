"""Tables that more than one page shows."""

import streamlit as st

from canviz.api.explorer import Explorer
from canviz.report.html import part
from canviz.report.wording import fixed, model_label


def metrics_table(explorer: Explorer, sizes: bool = False) -> None:
    """Every model, the highest AUC first."""
    table = explorer.metrics().sort_values("auc", ascending=False)
    header = ["Model", "What it is", "AUC", "GAUC", "Log loss", "Parameters"]
    rows = [
        [
            model_label(str(name)),
            explorer.architecture(str(name)).description,
            *(fixed(row[metric], 4) for metric in ("auc", "gauc", "log_loss")),
            f"{row['parameters']:,.0f}",
        ][: None if sizes else 5]
        for name, row in table.iterrows()
    ]
    colours = [explorer.colours[name] for name in table.index]
    st.html(part("table", header[: len(rows[0])], rows, colours, left=2))
