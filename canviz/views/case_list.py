"""The cases worth opening: presets, search and the featured few."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.analysis.selection import PRESETS, past_the_freaks
from canviz.arrays import Array
from canviz.report.html import render
from canviz.report.panel import Panel, Parameter, Writer, address, link
from canviz.report.result import Result, one_of
from canviz.report.wording import count, model_label, quoted, shortened
from canviz.views.case_search import Reading, readings
from canviz.workspace import Workspace

FEATURED = ("Confidently right", "Models disagree most", "Confidently wrong")
FIRST_PRESET = PRESETS[0]
ROWS = 50  # on a page of the table
STEPS_AHEAD = 30  # that a browser can take before the page has caught up
# What a step to another case leaves behind.
_OF_ONE_CASE = dict.fromkeys(("hide", "add", "candidate", "set", "rival", "find", "rows"))


@dataclass(frozen=True, repr=False)
class CaseList(Result):
    """The cases of a `preset` for one or two `models`, that match `search` and lie in `where`."""

    _space: Workspace
    models: list[str]
    preset: str
    search: str
    where: str | None
    _among: tuple[int, ...] = ()
    _sort: str = ""

    @cached_property
    def numbers(self) -> Array:
        """The cases' numbers, in order."""
        key = CaseList, *self.models, *self._parameters.values()
        return self._space.case_results.get(key, self._find)

    @property
    def search_hint(self) -> str:
        """What can be searched for."""
        return f"The {self._space.wording.user}'s id, or an item's id, name or category"

    @property
    def presets(self) -> list[str]:
        """The presets that apply to these models."""
        return [name for name in PRESETS if len(self.models) > 1 or name != "Models disagree most"]

    def verdict(self) -> str:
        """Return how many cases there are, and what the preset means."""
        one, other = model_label(self.models[0]), model_label(self.models[-1])
        action = self._space.wording.action
        kinds = "sure hits, disagreements" if len(self.models) > 1 else "sure hits"
        meanings = {
            "Worth reading": f"with {kinds} and sure misses in turn",
            "Typical": "the most ordinary of each outcome in turn, by score and history length",
            "Models disagree most": f"ordered by how far {one} and {other} are apart",
            "Confidently wrong": f"where {one} leans the wrong way, the surest first",
            "Confidently right": f"that were {action} and that {one} favoured, the surest first",
            "Long history": "with over 20 behaviours, the longest first",
            "Short history": "with 1 to 4 behaviours",
            "Empty history": "with no behaviours at all",
            "All": "in the order of the run",
        }
        meaning = "as another page picked them" if self._among else meanings[self.preset]
        if self._sort:
            meaning = f"of the list {quoted(self.preset)}, sorted by a column"
        matching = f" {self._readings[0].words}" if self._readings else ""
        return f"{count(len(self.numbers), 'case')}{matching}, {meaning}."

    def table(self, limit: int | None = None) -> pd.DataFrame:
        """Return a row a case, with every model's score: all of them, or the first `limit`."""
        return self._table(self.numbers[:limit])

    def only(self, numbers: Iterable[int]) -> CaseList:
        """Return the list of just these case `numbers`, in their order."""
        return replace(self, _among=tuple(dict.fromkeys(map(self._space.case_number, numbers))))

    def sorted_by(self, column: str) -> CaseList:
        """Return the list in the order of a `column` of `table()`, or with "-" before it, the
        reverse."""
        one_of(column.removeprefix("-"), ["case", *self._table(np.arange(0))], "column")
        return replace(self, _sort=column)

    def after(self, number: int) -> int:
        """Return the case that follows the case `number`. The list's ends meet."""
        return int(self.numbers.take(self._place(number) + 1, mode="wrap"))

    def headline(self) -> Panel:
        """Return the verdict, and a link to each other meaning that the search may have."""
        hint = "Click a row to open it." if len(self.numbers) else "Try another preset or search."
        out = Writer().answer(self.verdict(), hint)
        for other in self._readings[1:]:
            if found := len(replace(self, search=other.search).numbers):
                words = f"Or see the {count(found, 'case')} {other.words}"
                out.html(link(shortened(words, 120), search=other.search, page=None))
        return out.panel

    def panel(self, page: int = 1) -> Panel:
        """Return one `page` of the table, from 1. Each row leads to its case, in this list."""
        total, pages = len(self.numbers), -(-len(self.numbers) // ROWS)
        if not total:
            return Writer().panel
        page = min(max(page, 1), pages)
        table = self._table(self.numbers[(page - 1) * ROWS : page * ROWS]).reset_index()
        columns = self._columns(noted=table["note"].notna().any())
        table["label"] = table["label"].map(self._space.wording.outcome)
        if self._space.wording.clock:
            table["time"] = table["time"].dt.strftime("%d %b %Y").str.lstrip("0")
        cells = table[[column["name"] for column in columns]].fillna("")
        turns = {"Previous rows": page - 1, "Next rows": page + 1}
        html = render(
            "case_list",
            columns=columns,
            rows=[
                (address("case", case=row[0], **self._parameters), row)
                for row in cells.itertuples(index=False)
            ],
            turns=[(words, address(page=to)) for words, to in turns.items() if 1 <= to <= pages],
            span=((page - 1) * ROWS + 1, min(page * ROWS, total), total),
        )
        return Writer().html(html, "cases").panel

    def steps(self, number: int) -> Panel:
        """Return the title, Previous, Next and the place in this list, for the case `number`."""
        place = self._place(number)
        near = np.arange(place - STEPS_AHEAD, place + STEPS_AHEAD + 1)
        around = self.numbers.take(near, mode="wrap").tolist()
        kept = _OF_ONE_CASE | self._parameters
        named = [self.preset, self.search.strip(), self.where]
        html = render(
            "case_steps",
            number=number,
            around=around,
            steps=[
                (words, step, address(case=around[STEPS_AHEAD + step], **kept))
                for words, step in (("Previous", -1), ("Next", 1))
            ],
            place=place + 1,
            total=len(self.numbers),
            name="the cases picked" if self._among else ", ".join(filter(None, named)),
            back=address("cases", **self._parameters, page=place // ROWS + 1),
        )
        return Writer().html(html).panel

    @property
    def _parameters(self) -> dict[str, Parameter]:
        """How an address describes this list."""
        among = ",".join(map(str, self._among))
        return {
            "list": None if among else self.preset,
            "search": self.search,
            "slice": self.where,
            "among": among,
            "sort": self._sort,
        }

    @cached_property
    def _readings(self) -> list[Reading]:
        return readings(self._space, self.search) if self.search.strip() else []

    def _find(self) -> Array:
        rows = np.array(self._among, int)
        if not self._among:
            rows = self._space.case_numbers(self.preset, *self.models)
        if self.where:
            rows = rows[np.isin(rows, self._space.rows(self.where), kind="table")]
        if self._readings:
            rows = rows[self._readings[0].matches[rows]]
        if name := self._sort.removeprefix("-"):
            column = self._table(rows).reset_index()[name]
            if name == "user" and column.str.isdecimal().all():
                column = column.str.zfill(40)  # so that 9 is before 10
            rows = rows[column.sort_values(ascending=name == self._sort, kind="stable").index]
        return rows

    def _place(self, number: int) -> int:
        return int(np.argmax(self.numbers == number))

    def _table(self, rows: Array) -> pd.DataFrame:
        space = self._space
        cases, items = space.data.cases, space.data.items
        return pd.DataFrame(
            {
                "user": cases.table["user"].array.take(rows),
                "item": items["id"].array.take(cases.item[rows]),
                "name": items["name"].array.take(cases.item[rows]),
                "time": space.times(cases.time[rows]),
                "label": cases.label[rows],
                "history": cases.history_length[rows],
                **{f"{m}_score": space.score(space.run.logits[m][rows]) for m in space.models},
                "note": cases.table["note"].array.take(rows),
            },
            index=pd.Index(rows, name="case"),
        )

    def _columns(self, noted: bool) -> list[dict[str, str | None]]:
        space, wording = self._space, self._space.wording
        colours = {f"{model}_score": space.colours[model] for model in self.models}
        labels = {"case": "Case", "user": wording.user.capitalize(), "name": "Candidate"}
        labels["label"] = "Outcome"
        for model in self.models:
            labels[f"{model}_score"] = f"{model_label(model)} {wording.score}"
        labels["history"] = "Behaviours"
        if wording.clock:
            labels["time"] = "When"
        if noted and self.preset in ("Short history", "Empty history"):
            labels["note"] = "Note"
        return [
            {
                "name": name,
                "label": label,
                "kind": "of-score" if name in colours else f"of-{name}",
                "colour": colours.get(name),
                "sorted": {name: "ascending", f"-{name}": "descending"}.get(self._sort),
                "link": address(sort=f"-{name}" if self._sort == name else name, page=None),
            }
            for name, label in labels.items()
        ]


def featured(space: Workspace, models: list[str]) -> dict[str, int]:
    """Up to three different cases worth opening, by what makes them so."""
    chosen: dict[str, int] = {}
    for preset in FEATURED if len(models) > 1 else ("Typical", *FEATURED[::2]):
        numbers = space.case_numbers(preset, *models)
        if preset == "Confidently right":
            numbers = past_the_freaks(numbers)
        if fresh := [int(n) for n in numbers[:3] if n not in chosen.values()]:
            chosen[preset] = fresh[0]
    return chosen
