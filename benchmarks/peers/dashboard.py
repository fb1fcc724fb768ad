"""Serve a peer's app on a 30-tree forest, 10 features and 1,000 rows.

Usage: dashboard.py explainerdashboard|shapash PORT
"""

import sys

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

values, label = make_classification(1_000, 10, random_state=0)
rows = pd.DataFrame(values, columns=[f"f{number}" for number in range(10)])
forest = RandomForestClassifier(30, max_depth=5, random_state=0).fit(rows, label)

if sys.argv[1] == "explainerdashboard":
    from explainerdashboard import ClassifierExplainer, ExplainerDashboard
    from explainerdashboard.dashboard_components import IndividualPredictionsComposite

    explainer = ClassifierExplainer(forest, rows, label)
    # Only the tab for one row, which is the fastest that it can be. Its own run() probes the
    # network.
    app = ExplainerDashboard(
        explainer, [IndividualPredictionsComposite], bootstrap="/assets/bootstrap.min.css"
    ).app
else:
    from shapash import SmartExplainer

    explainer = SmartExplainer(forest)
    explainer.compile(rows)
    explainer.init_app()
    app = explainer.smartapp.app
app.run(host="127.0.0.1", port=int(sys.argv[2]))
