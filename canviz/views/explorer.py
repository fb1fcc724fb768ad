"""What `canviz.open` returns."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from pydantic import ValidationError

from canviz.analysis.thresholds import Thresholds
from canviz.capabilities import Need
from canviz.data.batch import Dataset
from canviz.errors import InputError, first_problem
from canviz.launch import Launch
from canviz.launch.subject import Subject
from canviz.progress import Progress, silent
from canviz.report.result import one_of
from canviz.report.wording import count
from canviz.runs.manifest import About
from canviz.runs.run import Run
from canviz.tables.reader import Rows
from canviz.views import checkup, quality
from canviz.views.attention import Attention
from canviz.views.attention_heads import AttentionHeads
from canviz.views.case import Case
from canviz.views.case_list import CaseList, featured
from canviz.views.case_study import CaseStudy
from canviz.views.comparison import Comparison
from canviz.views.document import report_html
from canviz.views.fields import Fields
from canviz.views.gates import Gates
from canviz.views.heads import Heads
from canviz.views.overview import Overview
from canviz.views.routers import Routers
from canviz.views.scoring import score_rows
from canviz.views.targets import Targets
from canviz.views.training import TrainingHistory
from canviz.workspace import Workspace

_NEEDS: dict[str, Need] = {
    "gates": "gates",
    "heads": "heads",
    "routers": "experts",
    "gate heads": "gate heads",
    "attention heads": "attention heads",
    "attention": "attention",
    "fields": "fields",
    "targets": "second target",
}


class Explorer:
    """An open run.

    Where a method takes a `model` or a `first`, the default is your own model if you opened one,
    and otherwise the run's CAN. The default `second` is its DIN. `where` names one of `slices`.
    `progress` is called with a task's name and the share of it that is done.
    """

    def __init__(self, run: Run | Workspace) -> None:
        self._space = run if isinstance(run, Workspace) else Workspace(run)

    def __repr__(self) -> str:
        cases = count(len(self.data.cases), "case")
        named = f"<canviz run {self.about.title!r}: {cases}; {', '.join(self.models)}>"
        return "\n".join([*self.doubts, named])

    @property
    def about(self) -> About:
        """The run's `title`, and in `source` how its data was read."""
        return self._space.about

    @property
    def data(self) -> Dataset:
        """The run's `cases`, `items` and `schema`."""
        return self._space.data

    @property
    def run(self) -> Run:
        """The run as it is stored."""
        return self._space.run

    @property
    def models(self) -> list[str]:
        """The models' names."""
        return list(self._space.models)

    @property
    def outputs(self) -> list[str]:
        """The names of your model's outputs, if it has several."""
        return list(self._space.run.outputs)

    @property
    def output(self) -> str | None:
        """Which of the `outputs` the scores and labels are of."""
        return self._space.run.output or None

    def at_output(self, output: str) -> Explorer:
        """Return the same run, with the scores and labels of this `output`."""
        return Explorer(self._space.at_output(output))

    @property
    def behaviour_types(self) -> list[str]:
        """The names of the behaviour sequences, such as clicks and purchases."""
        return list(self._space.units)

    @property
    def slices(self) -> list[str]:
        """The names of the groups of cases that `where` takes."""
        return list(self._space.slices)

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before any of this run's metrics."""
        return self._space.warnings

    @property
    def doubts(self) -> list[str]:
        """Those of the `warnings` that say why the AUCs cannot judge a model."""
        return [doubt.warning for doubt in self._space.doubts]

    @property
    def zipped(self) -> Callable[[], bytes] | None:
        """A function that gives the run's folder as a zip file, if it has a folder."""
        return self._space.run.zipped

    def fingerprint(self) -> str:
        """Return a short key that differs between runs with different contents."""
        digest = hashlib.sha256(self.about.model_dump_json().encode())
        for name, member in self._space.run.models.items():
            digest.update(f"{name}{member.capabilities}".encode() + member.logits.tobytes())
        return digest.hexdigest()[:10]

    def pair(self, first: str | None = None, second: str | None = None) -> list[str]:
        """Return the names of the `first` and `second` models, with the defaults filled in."""
        return self._space.pair(first, second)

    def obstacle(self, view: str, model: str | None = None) -> str | None:
        """Return why the `view` "gates", "routers", "heads", "gate heads", "attention heads",
        "attention", "fields" or "targets" does not apply to the `model`, or None if it does."""
        return self._space.lacks(self.pair(model)[0], _NEEDS[one_of(view, _NEEDS, "view")])

    def metrics(self, rules: bool = False) -> pd.DataFrame:
        """Return a row a model and, with `rules`, a simple rule. Warns of any `doubts`."""
        for doubt in self.doubts:
            warnings.warn(doubt, stacklevel=2)
        rows = quality.model_rows(self._space)
        if rules:
            rows |= {rule.name: {"auc": rule.auc, "gauc": rule.gauc} for rule in self._space.rules}
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table.astype({"gauc": float, "training_seconds": float})

    def evaluate(self) -> dict[str, Any]:
        """Return what `canviz evaluate --json` prints."""
        return quality.evaluation(self._space)

    def coverage(self) -> str:
        """Return a sentence on the cases and users that the metrics rest on."""
        return quality.coverage(self._space)

    def overview(
        self, first: str | None = None, second: str | None = None, progress: Progress = silent
    ) -> Overview:
        """Return the Overview page for the `first` and `second` models, with `progress`."""
        return Overview(self._space, progress, self.pair(first, second))

    def score_figure(self, model: str | None = None) -> go.Figure:
        """Return a figure of how far the `model`'s scores set the two outcomes apart."""
        return self.overview(model).figure()

    def featured(self, first: str | None = None, second: str | None = None) -> dict[str, int]:
        """Return up to three cases worth opening for the `first` and `second` models, by reason."""
        return featured(self._space, self.pair(first, second))

    def cases(
        self,
        preset: str = "All",
        search: str = "",
        where: str | None = None,
        first: str | None = None,
        second: str | None = None,
    ) -> pd.DataFrame:
        """Return the table of `case_list` for a `preset`, `search`, `where`, `first`, `second`."""
        return self.case_list(preset, search, where, first, second).table()

    def case_list(
        self,
        preset: str = "All",
        search: str = "",
        where: str | None = None,
        first: str | None = None,
        second: str | None = None,
    ) -> CaseList:
        """Return the cases in the slice `where` that a `preset`, such as "Confidently wrong",
        picks for the `first` and `second` models.

        `search` finds a user's id, or else an item's id, or else part of an item's name or
        category. "user 7", "item 7" and "name 7" say which.
        """
        models = self.pair(first, second)
        self._space.case_numbers(preset, *models)  # an unknown preset fails here
        return CaseList(self._space, models, preset, search, where)

    def case(self, number: int) -> Case:
        """Return the case with this `number`. They count from 0."""
        return Case(CaseStudy(self._space, int(number)))

    def gates(
        self,
        model: str | None = None,
        where: str | None = None,
        thresholds: Mapping[str, float] | None = None,
        progress: Progress = silent,
    ) -> Gates:
        """Return the `model`'s gates over all cases or the slice `where`, with `progress`.
        `thresholds` moves what counts as shut or stuck, as in {"stuck": 0.95}."""
        return Gates(self._space, progress, self.pair(model)[0], where, _thresholds(thresholds))

    def routers(
        self, model: str | None = None, where: str | None = None, progress: Progress = silent
    ) -> Routers:
        """Return how the `model`'s routers use its experts, over all cases or the slice `where`,
        with `progress`."""
        return Routers(self._space, progress, self.pair(model)[0], where)

    def heads(
        self, model: str | None = None, progress: Progress = silent
    ) -> Heads | AttentionHeads:
        """Return what each of the `model`'s heads responds to, with `progress`. These are its heads
        of gates or, if it has none, its `attention_heads`."""
        if self.obstacle("gate heads", model) and not self.obstacle("attention heads", model):
            return self.attention_heads(model, progress)
        return Heads(self._space, progress, self.pair(model)[0])

    def attention_heads(
        self, model: str | None = None, progress: Progress = silent
    ) -> AttentionHeads:
        """Return what each of the `model`'s heads of attention looks at, with `progress`."""
        return AttentionHeads(self._space, progress, self.pair(model)[0])

    def attention(
        self,
        first: str | None = None,
        second: str | None = None,
        unit: str | None = None,
        progress: Progress = silent,
    ) -> Attention:
        """Return where the `first` and `second` models attend, in every behaviour type or only
        the one named `unit`, with `progress`."""
        return Attention(self._space, progress, self.pair(first, second), unit)

    def fields(
        self,
        model: str | None = None,
        where: str | None = None,
        case: int | None = None,
        progress: Progress = silent,
    ) -> Fields:
        """Return the attention between the `model`'s fields, over all cases, the slice `where` or
        one `case`, with `progress`. The default model is the first that has any."""
        return Fields(self._space, progress, self._first_with("fields", model), where, case)

    def targets(self, model: str | None = None, progress: Progress = silent) -> Targets:
        """Return the `model`'s two targets side by side, with `progress`. The default model is
        the first that has two."""
        return Targets(self._space, progress, self._first_with("targets", model))

    def training(self, model: str | None = None) -> TrainingHistory:
        """Return how the `model`'s training went."""
        return TrainingHistory(self._space, self.pair(model)[0])

    def compare(self, first: str | None = None, second: str | None = None) -> Comparison:
        """Return the `first` model against the `second`, on the same cases."""
        if len(self.models) < 2:
            raise InputError("This run has one model, so there is nothing to compare it with.")
        return Comparison(self._space, *self.pair(first, second))

    def launch(self, model: str | None = None, progress: Progress = silent) -> Launch:
        """Return the checks of what serving shortcuts cost the `model`, with `progress`."""
        return Launch(Subject(self._space, self.pair(model)[0], progress))

    def check(
        self,
        model: str | None = None,
        thresholds: Mapping[str, float] | None = None,
        progress: Progress = silent,
    ) -> dict[str, Any]:
        """Return what `canviz check --json` prints, for one `model` or by default for all.
        `thresholds` and `progress` are as in `gates`."""
        models = self.pair(model)[:1] if model else self.models
        return checkup.check(self._space, models, _thresholds(thresholds), progress)

    def hit_rates(self, model: str | None = None, progress: Progress = silent) -> dict[str, float]:
        """Return how often a chosen item is in the top ten, by the `model`, by its raw score and
        by popularity, with `progress`."""
        return self._space.hit_rates(self.pair(model)[0], progress)

    def report(
        self,
        cases: Iterable[int | Case] = (),
        first: str | None = None,
        second: str | None = None,
        user_ids: bool = False,
        progress: Progress = silent,
    ) -> str:
        """Return one self-contained HTML page on the `first` and `second` models, with `progress`.

        It explains these `cases`, or else the featured ones. Users get aliases, unless `user_ids`.
        """
        wanted = list(cases) or self.featured(first, second).values()
        studies = [(c if isinstance(c, Case) else self.case(c))._study for c in wanted]
        overview = self.overview(first, second)
        summary = overview.sentences()
        return report_html(self._space, overview.models, summary, studies, user_ids, progress)

    def score_rows(self, rows: Rows, **columns: str | list[str]) -> pd.DataFrame:
        """Return the prepared `rows`, a file or a DataFrame, with each model's logit and score.
        `columns` names a role's column where canviz cannot guess it, as in item="sku"."""
        told = {role: [n] if isinstance(n, str) else n for role, n in columns.items()}
        return score_rows(self, rows, told, {})[0]

    def _first_with(self, view: str, model: str | None) -> str:
        able = (name for name in self.models if not self.obstacle(view, name))
        return self.pair(model or next(able, None))[0]


def _thresholds(values: Mapping[str, float] | None) -> Thresholds:
    try:
        return Thresholds(**(values or {}))
    except ValidationError as error:
        raise InputError(f"Threshold {first_problem(error)}.") from error
