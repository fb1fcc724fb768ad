"""A case in up to three plain sentences. Every claim is a measured number."""

from dataclasses import dataclass

import numpy as np

from canviz.analysis.counterfactual import Counterfactual
from canviz.analysis.effects import Effects
from canviz.arrays import Array
from canviz.report.wording import Wording, count, listed, model_label, ordinal, quoted, times

NEGLIGIBLE = 0.03  # logits
SAME_RANK = 1.2  # ranks within this factor, or three places, agree


@dataclass(frozen=True)
class Standing:
    """One model's view of a case."""

    model: str
    effects: Effects
    rank: int
    rank_without: dict[int, int]  # for the item that helps most and the one that hurts most


@dataclass(frozen=True)
class Setting:
    wording: Wording
    names: Array  # of every item
    candidate: int
    history: Array  # the item of each behaviour
    ranked: int  # how many items the rank is among
    pooled: bool  # those are only the most popular
    rank_by_popularity: int


def tell(setting: Setting, first: Standing, second: Standing | None) -> list[str]:
    sentences = [_rank(setting, first), _pushes(setting, first)]
    return [*sentences, _contrast(setting, first, second)] if second else sentences


def tell_recorded(model: str, name: str, score: str, most_attended: str | None) -> list[str]:
    """No more can be said of a model that cannot be asked again."""
    looked = f"It attended most to {quoted(most_attended)}. " if most_attended else ""
    return [
        f"{model_label(model)} gave {quoted(name)} a score of {score}.",
        f"{looked}It is a recording, so what moved that score cannot be measured.",
    ]


def what_it_takes(found: Counterfactual, items: list[str], rival: str | None) -> str:
    goal = "outside the top ten" if rival is None else f"below {quoted(rival)}"
    if found.reached and not items:
        return f"It is already {goal}."
    if not found.reached:
        tried = f"After hiding {count(len(items), 'item')}, it" if items else "It"
        return f"No such set was found. {tried} is still not {goal}."
    fall = f"from {ordinal(found.rank_before)} to {ordinal(found.rank_after)}"
    hidden = listed([quoted(name) for name in items])
    return f"Without {hidden} it falls {goal if rival else fall}. This was verified by rescoring."


def _agree(one: int, other: int) -> bool:
    return abs(one - other) <= 3 or max(one, other) <= min(one, other) * SAME_RANK


def _rank(setting: Setting, standing: Standing) -> str:
    among = "popular items" if setting.pooled else "items"
    usual = setting.rank_by_popularity
    popularity = f"much as popularity alone would ({ordinal(usual)})"
    if not _agree(usual, standing.rank):
        popularity = (
            f"{'up' if standing.rank < usual else 'down'} from {ordinal(usual)} by popularity alone"
        )
    return (
        f"{model_label(standing.model)} ranks {quoted(setting.names[setting.candidate])} "
        f"{ordinal(standing.rank)} of {setting.ranked:,} {among} for this {setting.wording.user}, "
        f"{popularity}."
    )


def _pushes(setting: Setting, standing: Standing) -> str:
    if not len(setting.history):
        return f"This {setting.wording.user} has no history, so nothing they did moves the score."
    effects, clauses = standing.effects, []
    for sign, verb in ((1, "helps"), (-1, "hurts")):
        item = effects.strongest(sign)
        if item is not None and abs(_effect_of(effects, item)) >= NEGLIGIBLE:
            without = standing.rank_without[item]
            clause = (
                f"{_subject(setting, item)} {verb} most{_consequence(sign, standing.rank, without)}"
            )
            clauses.append((sign * (without - standing.rank) > 0, clause))
    if not clauses:
        return "No single item in the history moves the score much."
    # A push that does not show in the rank is told only when there is nothing else to tell.
    sentence = "; ".join([clause for shows, clause in clauses if shows] or [clauses[0][1]])
    return f"{sentence[0].upper()}{sentence[1:]}."


def _effect_of(effects: Effects, item: int) -> float:
    return float(effects.item_removal[np.searchsorted(effects.items, item)])


def _subject(setting: Setting, item: int) -> str:
    action, often = setting.wording.action, times(int((setting.history == item).sum()))
    if item == setting.candidate:
        return f"having already {action} it {often}"
    return f"{quoted(setting.names[item])}, {action} {often},"


def _consequence(sign: int, rank: int, without: int) -> str:
    if without == rank:
        return ", though not enough to change the rank"
    if sign * (without - rank) > 0:
        return f" (without that it would {'fall' if sign > 0 else 'rise'} to {ordinal(without)})"
    verb = "helps" if sign > 0 else "hurts"
    return f", though it {verb} rival items even more (without it, {ordinal(without)})"


def _contrast(setting: Setting, first: Standing, second: Standing) -> str:
    one, other = model_label(first.model), model_label(second.model)
    if _agree(first.rank, second.rank):
        verb = "agrees" if first.rank == second.rank else "roughly agrees"
        return f"{other} {verb}: {ordinal(second.rank)}."
    direction = 1 if second.rank < first.rank else -1
    opening = (
        f"{other} ranks it {'higher' if direction > 0 else 'lower'}, at {ordinal(second.rank)}"
    )
    gaps = direction * (second.effects.item_removal - first.effects.item_removal)
    blank = direction * (second.effects.empty_logit - first.effects.empty_logit)
    if not len(gaps):
        return f"{opening}."
    if gaps.max() < NEGLIGIBLE or blank > 2 * gaps.max():
        if blank > NEGLIGIBLE:
            return f"{opening}; it scores the item that way even with no history."
        return f"{opening}; no single item in the history accounts for the gap."
    item = int(first.effects.items[gaps.argmax()])
    own, theirs = _effect_of(first.effects, item), _effect_of(second.effects, item)
    about = f"having already {setting.wording.action} it"
    if item != setting.candidate:
        about = quoted(setting.names[item])
    if own * theirs < 0 and min(abs(own), abs(theirs)) >= NEGLIGIBLE:
        helped, hurt = (one, other) if own > 0 else (other, one)
        return f"{opening}: {about} helps in {helped} but hurts in {hurt}."
    more, less, effect = (one, other, own) if abs(own) > abs(theirs) else (other, one, theirs)
    return f"{opening}: {about} {'helps' if effect > 0 else 'hurts'} more in {more} than in {less}."
