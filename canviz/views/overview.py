"""What is loaded, how good it is, and what needs a look."""

from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go

from canviz.charts.quality import score_distributions
from canviz.progress import Progress
from canviz.report import standing
from canviz.report.html import part
from canviz.report.panel import Panel, Writer, address
from canviz.report.result import Result
from canviz.report.verdicts import RULES_NOTE
from canviz.report.wording import count, listed, model_label, quoted
from canviz.views import checkup, quality
from canviz.views.case_list import featured
from canviz.views.comparison import Comparison
from canviz.workspace import Workspace

NOTES_SHOWN = {"attention_on_padding": "attention", "near_chance": "compare"}  # and their pages
GAPS_SHOWN = 3  # models


@dataclass(frozen=True, repr=False)
class Overview(Result):
    """All of a run's models, with one or two `models` in the foreground."""

    _space: Workspace
    _progress: Progress
    models: list[str]

    def sentences(self) -> list[str]:
        """Return how good the models are, against guessing and the rules, and which is better."""
        space = self._space
        if space.doubts:
            return [standing.no_verdict(space.doubts, "No model is")]
        best = standing.quality(
            space.aucs(space.models),
            space.best_rule,
            len(space.data.cases.measured),
            space.wording,
            space.about.source.training_cases is not None,
        )
        compared = Comparison(space, *self.models).verdict() if len(self.models) > 1 else None
        return list(filter(None, [space.shortfall(space.models), best, compared]))

    def verdict(self) -> str:
        """Return the `sentences()` as one text."""
        return " ".join(self.sentences())

    def table(self) -> pd.DataFrame:
        """Return a row for each model and simple rule, the highest AUC first."""
        return pd.DataFrame(quality.standings(self._space)).drop(columns="colour")

    def figure(self) -> go.Figure:
        """Return how far the first model's scores set the two outcomes apart."""
        space, model, cases = self._space, self.models[0], self._space.data.cases
        return score_distributions(
            space.score(space.run.logits[model][cases.measured]),
            cases.label[cases.measured],
            (space.wording.outcome(0), space.wording.outcome(1)),
            f"{model_label(model)} {space.wording.score}",
            max(250, 40 + 33 * len(quality.standings(space))),  # as tall as the bars beside it
        )

    def bars_panel(self) -> Panel:
        """Return each model's and rule's AUC, as bars."""
        return Writer().html(quality.auc_bars(self._space)).panel

    def standings_panel(self) -> Panel:
        """Return the `table()`, as the Compare page shows it."""
        return quality.write_standings(Writer(), self._space).panel

    def cases_panel(self) -> Panel:
        """Return what the simple rules are, and a card for each featured case."""
        space, cases = self._space, self._space.data.cases
        cards = [
            {
                "reason": reason,
                "number": number,
                "address": address("case", case=number, list=reason),
                "name": space.item_names[cases.item[number]],
                "detail": f"{space.wording.outcome(cases.label[number])}, after "
                f"{count(cases.history_length[number], 'behaviour')}",
                "scores": [
                    (model, space.colours[model], space.score(space.run.logits[model][number]))
                    for model in self.models
                ],
            }
            for reason, number in featured(space, self.models).items()
        ]
        out = Writer().caption(RULES_NOTE).section("Cases worth opening")
        return out.html(part("cards", cards), "featured").panel

    def faults_panel(self) -> Panel:
        """Return every model's faults, and what could not be checked."""
        space, out = self._space, Writer().section("What needs a look")
        faults = [
            (
                finding.fault,
                f"{model_label(model)}: {finding.message}",
                address(NOTES_SHOWN.get(finding.kind, "gates"), model=model, unit=finding.unit),
            )
            for model in space.models
            for finding in checkup.findings(space, model, progress=self._progress)
            if finding.fault or finding.kind in NOTES_SHOWN
        ]
        scopes = [checkup.scope(space, model, self._progress) for model in space.models]
        gaps = [" ".join(scope.gaps) for scope in scopes if scope.gaps]
        if faults:
            out.html(part("findings", faults), "faults")
        elif not any(scope.sought for scope in scopes):
            out.text("Nothing inside the models could be checked.")
        elif gaps:
            out.text("No fault was found in what could be checked, which was not everything.")
        else:
            out.text("No fault was found in what canviz can see of the models.")
        for gap in gaps[:GAPS_SHOWN]:
            out.caption(gap)
        if len(gaps) > GAPS_SHOWN:
            out.caption("canviz check lists what was not judged in the other models.")
        return out.panel

    def contents_panel(self) -> Panel:
        """Return what the run holds: its items, cases, behaviour sequences and fields."""
        space, data, about = self._space, self._space.data, self._space.about
        trained, fields = about.source.training_cases, [f.name for f in data.schema.fields]
        cases = count(trained, "training case") if trained else count(len(data.cases), "case")
        types = [f"{quoted(s.name)} (the last {s.limit})" for s in data.schema.sequences]
        histories = f"{count(len(types), 'behaviour sequence')}, {listed(types)}"
        out = Writer().section("What is loaded")
        out.text(
            f"{quoted(about.title)}: {count(len(data.items), 'item')}, and {cases}. The models "
            f"read {histories if space.has_history else 'no history'}, and "
            f"{count(len(fields), 'field')}: {', '.join(fields)}."
        )
        for model in self.models:
            if found := space.capabilities(model).found:
                out.table(
                    [f"What canviz found in {model_label(model)}"], [[line] for line in found]
                )
        out.caption(f"{space.wording.score_meaning} {quality.coverage(space)} {about.credit}")
        return out.panel
