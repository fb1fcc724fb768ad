"""A case's sentences and its list of edits."""

from dataclasses import dataclass, replace

import numpy as np

from canviz.analysis.claims import Standing, find_claims
from canviz.analysis.edits import Edits, item_row
from canviz.progress import Progress, silent
from canviz.report import story
from canviz.report.wording import quoted, score_text, shortened
from canviz.views.case_study import CaseStudy
from canviz.workspace import Workspace


@dataclass(frozen=True)
class Edit:
    """One edit of a case."""

    words: str
    undone: Edits  # the case's other edits


def sentences(case: CaseStudy, models: list[str], progress: Progress = silent) -> list[str]:
    """What can be said of the first of `models` on this case, and of how the second differs."""
    key = sentences, case.number, case.edits, *models
    return list(case.space.case_results.get(key, lambda: _sentences(case, models, progress)))


def is_told(case: CaseStudy, models: list[str]) -> bool:
    """Whether the `sentences` are at hand."""
    return case.space.case_results.peek((sentences, case.number, case.edits, *models)) is not None


def _sentences(case: CaseStudy, models: list[str], progress: Progress) -> list[str]:
    space = case.space
    live = space.having(models, "rescoring")
    if models[0] in live:
        standings = [case.standing(model).reporting(progress) for model in live]
        claims = find_claims(*standings)
        told = story.tell(
            _setting(case), dict(zip(live, map(_place, standings), strict=True)), claims
        )
    else:
        told = _recorded(case, models[0])
    if models[0] in live and space.lacks(models[0], "history"):
        told[1] = f"It reads no history, so the {space.wording.score} comes from the fields alone."
    limits = [
        story.estimates(model, reason, case.candidate != case.unedited.candidate)
        for model in live
        if (reason := space.capabilities(model).inexact_ranks)
    ]
    if live and space.catalogue.pooled:
        limits.append(story.popular_only(len(space.catalogue.by_popularity)))
    return [*told[:-1], " ".join([told[-1], *limits])]


def list_edits(case: CaseStudy, user_ids: bool = True) -> list[Edit]:
    """The case's edits in words: hidden items, added ones, the candidate, then fields.

    Without `user_ids`, a user who was put in place of the case's own is not named."""
    edits, space, found = case.edits, case.space, []
    past, names = case.unedited.batch.behaviours.item, space.item_names
    for item in dict.fromkeys(past[list(edits.hide)].tolist()):
        others = tuple(index for index in edits.hide if past[index] != item)
        logged, words = int((past == item).sum()), f"Hid {quoted(names[item])}"
        if logged > 1:
            words += f" ({len(edits.hide) - len(others)} of {logged})"
        found.append(Edit(words, replace(edits, hide=others)))
    for index, (unit, item) in enumerate(edits.add):
        words = f"Added {quoted(names[item_row(space.data, item)])}"
        if len(space.units) > 1:
            words += f" ({shortened(unit, 24)})"
        found.append(Edit(words, replace(edits, add=edits.add[:index] + edits.add[index + 1 :])))
    if edits.candidate is not None:
        words = (
            f"{quoted(names[case.candidate])} in place of {quoted(names[case.unedited.candidate])}"
        )
        found.append(Edit(words, replace(edits, candidate=None)))
    for name, value in edits.fields:
        shown = quoted(value) if user_ids or name != "user" else f"another {space.wording.user}"
        words = f"Set {shortened(name, 40)} to {shown}"
        others_set = tuple(field for field in edits.fields if field[0] != name)
        found.append(Edit(words, replace(edits, fields=others_set)))
    return found


def _place(standing: Standing) -> story.Place:
    return story.Place(standing.rank, standing.ranking.ties[0], standing.exact)


def _setting(case: CaseStudy) -> story.Setting:
    space, logged = case.space, case.unedited.batch.behaviours.item
    popularity = space.catalogue.popularity[case.ranked_items]
    candidate, rivals = popularity[0], popularity[1:]
    return story.Setting(
        wording=space.wording,
        names=space.item_names,
        candidate=case.candidate,
        logged=logged,
        hidden=logged[list(case.edits.hide)],
        added=case.batch.behaviours.item[case.added],
        all_acted=_all_acted(space),
        ranked=len(popularity),
        pooled=space.catalogue.pooled,
        by_popularity=story.Place(
            1 + int((rivals > candidate).sum()), int((rivals == candidate).sum())
        ),
    )


def _all_acted(space: Workspace) -> bool:
    """A view is no purchase: the action word fits only behaviour types that make positives."""
    source = space.about.source
    if targets := source.data_options.get("targets"):
        return set(space.units) <= set(targets)
    if source.negatives == "invented":
        return True
    return len(space.units) == 1 and not source.data_options.get("one_sequence")


def _recorded(case: CaseStudy, model: str) -> list[str]:
    space, effects, past = case.space, case.effects(model), case.batch.behaviours.item
    most_attended = None
    if len(past) and space.capabilities(model).has_attention:
        # Named only if it leads both by its one largest weight and by all its weights together.
        item = past[effects.share.argmax()]
        totals = np.bincount(past, effects.share)
        alone = (effects.share[past != item] < effects.share.max()).all()
        if alone and (totals >= totals[item]).sum() == 1:
            most_attended = space.item_names[item]
    score = score_text(float(space.score(np.array(effects.logit))))
    name = space.item_names[case.candidate]
    return story.tell_recorded(space.wording, model, name, score, most_attended)
