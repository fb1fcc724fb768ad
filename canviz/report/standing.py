"""What a run's AUCs are worth: whether they can be read at all, and against the simple rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.rules import RULES, Rules
from canviz.arrays import Array
from canviz.report.wording import Wording, count, listed, model_label

NEARLY_ALL = 0.9
MIN_OF_AN_OUTCOME = 30  # at this size, chance alone moves an AUC by 0.1 or more
HANDFUL_OF_USERS = 10

_RULE_WORDS = {
    "repeat_count": ("repeat-count rule", "How often the item is in the history"),
    "popularity": ("popularity rule", "How common the item is, whoever the user"),
    "history_length": ("history-length rule", "How long the history is, whatever the item"),
}


@dataclass(frozen=True)
class Rule:
    """One simple rule's result, in the direction in which it is read."""

    key: str
    auc: float
    gauc: float | None
    reversed: bool

    @classmethod
    def each(cls, rules: Rules) -> list[Self]:
        """One for each of RULES, in that order."""
        columns = rules.as_read(rules.auc), rules.as_read(rules.gauc), rules.reversed
        return [
            cls(key, float(area), None if np.isnan(by_user) else float(by_user), bool(backwards))
            for key, area, by_user, backwards in zip(RULES, *columns, strict=True)
        ]

    @property
    def name(self) -> str:
        """For use within a sentence."""
        name = _RULE_WORDS[self.key][0]
        return f"reversed {name}" if self.reversed else name

    @property
    def description(self) -> str:
        """What the rule scores a case by."""
        description = _RULE_WORDS[self.key][1]
        return f"{description}, with less scoring higher" if self.reversed else description


@dataclass(frozen=True)
class Doubt:
    """A reason why no model can be judged by its AUC on some test cases."""

    reason: str
    consequence: str

    @property
    def warning(self) -> str:
        """The whole of it, as a reader first meets it."""
        return f"These AUCs cannot judge a model: {self.reason}. {self.consequence}"


def size_doubts(label: Array, users: int, user_word: str = "user") -> list[Doubt]:
    """The doubt, if any, that there are enough test cases, of each outcome, and users."""
    positives, negatives = int((label == 1).sum()), int((label == 0).sum())
    noise = "Chance alone moves an AUC a long way on so few. Test on more data."
    if len(label) < 2 * MIN_OF_AN_OUTCOME:
        return [Doubt(f"there are only {count(len(label), 'test case')}", noise)]
    if min(positives, negatives) < MIN_OF_AN_OUTCOME:
        rare = count(min(positives, negatives), "positive" if positives < negatives else "negative")
        return [Doubt(f"the {len(label):,} test cases hold only {rare}", noise)]
    if users < HANDFUL_OF_USERS:
        reason = f"the test cases come from only {count(users, user_word)}"
        return [Doubt(reason, f"They say little of anyone else. Test on more {user_word}s.")]
    return []


def input_doubts(empty_histories: float, unknown_items: float | None) -> list[Doubt]:
    """Doubts that the models had anything to go on. The arguments are shares of the test cases."""
    doubts = []
    if empty_histories >= NEARLY_ALL:
        doubts.append(
            Doubt(
                f"{_most(empty_histories)} of the test histories are empty",
                "The models had next to no history to read. Check that the test cases carry their "
                "histories, and that users come back.",
            )
        )
    if unknown_items is not None and unknown_items >= NEARLY_ALL:
        doubts.append(
            Doubt(
                f"{_most(unknown_items)} of the test cases have an item unknown from training",
                "The models cannot tell such items apart by their ids. Check that training and "
                "testing spell the ids alike.",
            )
        )
    return doubts


def no_verdict(doubts: Sequence[Doubt], subject: str) -> str:
    """What stands in place of a verdict. `subject` opens it, as "No model is" does."""
    return f"{subject} judged here, because {listed([doubt.reason for doubt in doubts])}."


def quality(
    areas: Mapping[str, float], rule: Rule, cases: int, wording: Wording, held_out: bool
) -> str:
    """The highest of the models' AUCs, what it means, and the best rule's beside it."""
    best = max(areas, key=areas.__getitem__)
    subject = f"The highest AUC of {len(areas)} models is {model_label(best)}'s:"
    if len(areas) == 1:
        subject = f"{model_label(best)}'s AUC is"
    return (
        f"{subject} {areas[best]:.3f} on {cases:,} {'held-out cases' if held_out else 'cases'}. "
        f"That is, it scores an item that was {wording.action} above one that was not "
        f"{areas[best]:.0%} of the time; guessing gives 50%, and the best simple rule "
        f"{rule.auc:.0%}."
    )


def shortfall(areas: Mapping[str, float], rule: Rule) -> str:
    """That none of these models, given with their AUCs, clearly beats the rule."""
    best = max(areas, key=areas.__getitem__)
    ahead = areas[best] > rule.auc + 1e-9
    verb = "clearly beat" if ahead else "beat"
    opening = f"No model {verb}s"
    if len(areas) == 1:
        opening = f"{model_label(best)} does not {verb}"
    elif len(areas) == 2:
        opening = f"Neither {' nor '.join(map(model_label, areas))} {verb}s"
    noise = ", a gap within the noise" if ahead else ""
    return (
        f"{opening} a simple rule: the {rule.name} has an AUC of {rule.auc:.3f}, against "
        f"{model_label(best)}'s {areas[best]:.3f}{noise}."
    )


def beside_rules(areas: Mapping[str, float], rules: Sequence[Rule]) -> str:
    """The test AUCs of these models, if any, and of every rule, in one line."""
    figures = [f"{model_label(model)} {area:.4f}" for model, area in areas.items()]
    figures += [f"the {rule.name} {rule.auc:.4f}" for rule in rules]
    return f"AUC on all the test cases: {listed(figures)}."


def _most(share: float) -> str:
    return "all" if share == 1 else f"{min(share, 0.99):.0%}"
