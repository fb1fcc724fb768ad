"""The report: one HTML file that needs nothing else."""

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from canviz.progress import Progress
from canviz.report.html import render, stylesheet
from canviz.report.verdicts import RULES_NOTE
from canviz.report.wording import SHAPLEY_NOTE
from canviz.views import case_figures, case_html, case_story, quality
from canviz.views.case_study import CaseStudy
from canviz.workspace import Workspace

CHART_WIDTH = 700  # fits a printed page


def report_html(
    space: Workspace,
    models: list[str],
    summary: list[str],
    cases: list[CaseStudy],
    user_ids: bool,
    progress: Progress,
) -> str:
    """A run's report: the summary, then each case."""
    aliases = {user: n for n, user in enumerate(dict.fromkeys(c.facts["user"] for c in cases), 1)}
    sections = []
    for done, case in enumerate(cases, 1):
        user_id = case.facts["user"]
        user = user_id if user_ids else f"alias {aliases[user_id]}"
        asked = case.answering(models)
        note = space.lacks(asked[0], "rescoring")
        filled = len(case.batch.behaviours) > 0 and not note
        sections.append(
            {
                "number": case.number,
                "note": note,
                "model": asked[0],
                "edits": [edit.words for edit in case_story.list_edits(case, user_ids)],
                "heading": case_html.heading(case, asked, user, plain=True),
                "influences": case_html.influences(case, asked[0], links=False) if filled else None,
                "waterfall": _chart(case_figures.waterfall(case, asked[0], "item", True))
                if filled
                else None,
            }
        )
        progress("Explaining cases", done / len(cases))
    return _page(
        "report",
        can_and_din={space.capabilities(model).kind for model in models} == {"can", "din"},
        about=space.about,
        warnings=space.warnings,
        rules_note=RULES_NOTE,
        wording=space.wording,
        summary=summary,
        shapley_note=SHAPLEY_NOTE,
        quality=quality.auc_bars(space),
        sections=sections,
    )


def sweep_html(
    title: str,
    verdict: str,
    figure: go.Figure,
    table: tuple[list[str], list[list[str]]],
    method: str,
) -> str:
    """A sweep's report."""
    chart, (header, rows) = _chart(figure, 1_000), table
    return _page(
        "sweep", title=title, verdict=verdict, chart=chart, header=header, rows=rows, method=method
    )


def _page(template: str, **values: object) -> str:
    return render(template, stylesheet=stylesheet(), plotly=Markup(get_plotlyjs()), **values)  # noqa: S704


def _chart(figure: go.Figure, width: int = CHART_WIDTH) -> Markup:
    figure.update_layout(width=width, template="plotly_white", font_family="sans-serif")
    drawn = figure.to_html(full_html=False, include_plotlyjs=False, config={"staticPlot": True})
    return Markup(drawn)  # noqa: S704
