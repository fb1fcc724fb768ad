"""A case in plain sentences. This file only words the claims that `analysis.claims` measured."""

from dataclasses import dataclass

from canviz.analysis.claims import Claims, Gap, Push, close
from canviz.analysis.counterfactual import Counterfactual
from canviz.arrays import Array
from canviz.report.wording import (
    Wording,
    count,
    listed,
    model_label,
    ordinal,
    quoted,
    rank_text,
    times,
)


@dataclass(frozen=True)
class Place:
    """Where a model, or popularity, puts the candidate."""

    rank: int
    ties: int = 0  # other items that share the rank
    exact: bool = True


@dataclass(frozen=True)
class Setting:
    """What the sentences need to know of a case, whichever the model."""

    wording: Wording
    names: Array  # of every item
    candidate: int
    logged: Array  # the item of each behaviour of the stored case
    hidden: Array  # of each of those that an edit hid
    added: Array  # of each behaviour that an edit added
    all_acted: bool  # the run's action word is true of every logged behaviour
    ranked: int  # how many items a rank is among
    pooled: bool  # those are only the most popular
    by_popularity: Place


def tell(setting: Setting, places: dict[str, Place], claims: Claims) -> list[str]:
    """The first model's rank, what moves its score and, with two `places`, how they differ."""
    first = next(iter(places))
    sentences = [_rank(setting, first, places[first]), _pushes(setting, claims.pushes)]
    if len(places) > 1:
        sentences.append(_contrast(setting, places, claims.gap))
    return sentences


def tell_recorded(
    wording: Wording, model: str, name: str, score: str, most_attended: str | None
) -> list[str]:
    """No more can be said of a model that cannot be asked again."""
    looked = f"It attended most to {quoted(most_attended)}. " if most_attended else ""
    return [
        f"{model_label(model)} gave {quoted(name)} a {wording.score} of {score}.",
        f"{looked}It is a recording, so what moved that {wording.score} cannot be measured.",
    ]


def estimates(model: str, reason: str, swapped: bool) -> str:
    """Why a model's ranks are not exact. A `swapped` candidate is scored as its rivals are."""
    what = "its ranks, and its scores for this candidate," if swapped else "its ranks"
    return f"{model_label(model)} {reason}, so {what} are estimates."


def popular_only(known: int) -> str:
    """Says that ranks are among a part of the `known` items."""
    return f"Ranks are among the most popular items only, not all {known:,}."


def what_it_takes(found: Counterfactual, items: list[str], rival: str | None) -> str:
    """The outcome of a search, given the names of the `items` that it hid and of its `rival`."""
    goal = "outside the top ten" if rival is None else f"below {quoted(rival)}"
    if found.pooled:
        goal += " of the popular items"
    if not found.reached:
        tried = f"After hiding {count(len(items), 'item')}, it" if items else "It"
        outcome = f"{tried} is still not {goal}"
    elif not items:
        outcome = f"It is already {goal}"
    else:
        if rival is None:
            before, after = (
                rank_text(rank, found.exact) for rank in (found.rank_before, found.rank_after)
            )
            goal = f"from {before} to {after}" + (" of the popular items" if found.pooled else "")
        outcome = f"Without {listed([quoted(name) for name in items])} it falls {goal}"
    outcome += "." if found.exact else ", by estimated ranks."
    if not found.reached:
        return f"No such set was found. {outcome}"
    return f"{outcome} This was verified by rescoring." if items and found.exact else outcome


def _rank(setting: Setting, model: str, place: Place) -> str:
    usual = setting.by_popularity
    if not place.exact or _shared(setting, place) or _shared(setting, usual):
        popularity = f"; popularity alone ranks it {_place(setting, usual)}"
    elif usual.rank == place.rank:
        popularity = ", as popularity alone would"
    elif close(usual.rank, place.rank, setting.ranked):
        popularity = f", much as popularity alone would ({ordinal(usual.rank)})"
    else:
        way = "up" if place.rank < usual.rank else "down"
        popularity = f", {way} from {ordinal(usual.rank)} by popularity alone"
    return (
        f"{model_label(model)} ranks {quoted(setting.names[setting.candidate])} "
        f"{_place(setting, place)} of {setting.ranked:,} "
        f"{'popular items' if setting.pooled else 'items'} "
        f"for this {setting.wording.user}{popularity}."
    )


def _shared(setting: Setting, place: Place) -> bool:
    """Whether so many items tie with the candidate that its rank alone would mislead."""
    return not close(place.rank, place.rank + place.ties, setting.ranked)


def _place(setting: Setting, place: Place) -> str:
    rank = rank_text(place.rank, place.exact)
    return f"{rank} (tied with {count(place.ties, 'other')})" if _shared(setting, place) else rank


def _pushes(setting: Setting, pushes: list[Push]) -> str:
    score = setting.wording.score
    if len(setting.logged) + len(setting.added) == len(setting.hidden):
        why = "The whole history is hidden" if len(setting.hidden) else "The history is empty"
        return f"{why}, so no behaviour moves the {score}."
    if not pushes:
        return f"No single item in the history moves the {score} much."
    pushes_by_size = sorted(pushes, key=lambda push: -abs(push.effect))
    # A push that does not show in the rank is told only when there is nothing else to tell.
    told = [push for push in pushes if push.rank_moves in ("with the score", "unknown")]
    told = told or [push for push in pushes_by_size if push.rank_moves == "not at all"][:1]
    if not told:
        largest = _subject(setting, pushes_by_size[0].item)
        return (
            f"No item was found that explains the rank: {largest} moves the {score} most, but "
            "moves that of some rivals further."
        )
    sentence = "; ".join(_push(setting, push) for push in told)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _push(setting: Setting, push: Push) -> str:
    verb, move = ("helps", "fall") if push.effect > 0 else ("hurts", "rise")
    clause = f"{_subject(setting, push.item)} {verb} the {setting.wording.score} most"
    if push.rank_without is None:
        return clause
    if push.rank_moves == "not at all":
        return f"{clause}, though not enough to change the rank"
    return f"{clause} (without that, the rank would {move} to {ordinal(push.rank_without)})"


def _subject(setting: Setting, item: int) -> str:
    """An item of the history, with what the user did kept apart from what the edits did."""
    logged, hidden, added = (
        int((items == item).sum()) for items in (setting.logged, setting.hidden, setting.added)
    )
    if item == setting.candidate and setting.all_acted and not hidden and not added:
        return f"having already {setting.wording.action} it {times(logged)}"
    parts = []
    if logged:
        done = setting.wording.action if setting.all_acted else "logged"
        parts.append(f"{done} {times(logged)}" + (f" ({hidden} hidden)" if hidden else ""))
    if added:
        parts.append(f"added {times(added)} as a what-if")
    name = "the item itself" if item == setting.candidate else quoted(setting.names[item])
    return f"{name}, {' and '.join(parts)},"


def _contrast(setting: Setting, places: dict[str, Place], gap: Gap | None) -> str:
    (one, other), (first, second) = map(model_label, places), places.values()
    if any(not place.exact or _shared(setting, place) for place in (first, second)):
        return f"{other} ranks it {_place(setting, second)}."
    if close(first.rank, second.rank, setting.ranked):
        verb = "agrees" if first.rank == second.rank else "roughly agrees"
        return f"{other} {verb}: {ordinal(second.rank)}."
    way = "higher" if second.rank < first.rank else "lower"
    opening = f"{other} ranks it {way}, at {ordinal(second.rank)}"
    if gap is None:
        return f"{opening}."
    evidence = f"{one} {ordinal(gap.ranks[0])}, {other} {ordinal(gap.ranks[1])}"
    if gap.item is not None:
        cause = quoted(setting.names[gap.item])
        if gap.item == setting.candidate:
            cause = "the same item in the history"
        return f"{opening}, mostly because of {cause} (without that: {evidence})."
    if gap.cause == "history":
        return (
            f"{opening}. The gap mostly goes with the history hidden ({evidence}), but was not "
            "traced to one item."
        )
    if gap.cause == "no history":
        return f"{opening}, and {way} even with no history ({evidence})."
    return f"{opening}; no reason for the gap was found."
