"""Numbers and times in words, and the words that a run uses for its users and outcomes."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from canviz.analysis.bootstrap import Estimate

SHAPLEY_NOTE = (
    "The credit is shared out so that the steps add up (Shapley values). An item can earn credit "
    "here and still hurt: useful by itself, it may draw attention from a stronger one."
)
_SPELLINGS = {
    word.lower(): word
    for word in (
        "CAN",
        "DIN",
        "BST",
        "DIEN",
        "DSIN",
        "DeepFM",
        "xDeepFM",
        "DeepCTR",
        "FuxiCTR",
        "DCN",
        "GRU",
    )
}
_UNITS = (
    ("year", 365 * 86_400),
    ("month", 30 * 86_400),
    ("day", 86_400),
    ("hour", 3_600),
    ("minute", 60),
)


@dataclass(frozen=True)
class Wording:
    """A run's words for its users, outcomes, scores and times."""

    user: str
    action: str  # a past participle: "bought"
    negatives: str
    clock: bool

    @property
    def score(self) -> str:
        """What the model's output is called."""
        return "probability" if self.negatives == "real" else "score"

    def outcome(self, label: int) -> str:
        """A label in words: "Bought" or "Not bought"."""
        return self.action.capitalize() if label else f"Not {self.action}"

    @property
    def score_meaning(self) -> str:
        """A sentence on how to read the output."""
        if self.negatives == "real":
            return "The output is a probability: the models were trained on real impressions."
        if self.negatives == "given":
            return (
                "The output is shown as a score: prepared rows do not say whether their negatives "
                "are real impressions."
            )
        return (
            "The output is a score, not a click rate: negatives were invented, from what other "
            f"{self.user}s had just {self.action}."
        )

    def ago(self, now: float, then: float, position: int) -> str:
        """How long before the case a behaviour was or, with no clock, how far back."""
        if not self.clock or math.isnan(now - then):
            return f"{position + 1} back"
        unit, size = next(((u, s) for u, s in _UNITS if now - then >= 2 * s), ("second", 1))
        return f"{count(int((now - then) // size), unit)} ago" if now > then else "just now"

    def moment(self, seconds: float) -> str | None:
        """A time in words, or None if it is no date."""
        if not self.clock or not 0 <= seconds < 2e11:
            return None
        return datetime.fromtimestamp(seconds, UTC).strftime("%d %b %Y, %H:%M").lstrip("0")


def model_label(name: str) -> str:
    """A model's name as sentences spell it: "can-fields" is "CAN-fields"."""
    first, *rest = name.split("-")
    spelt = [_SPELLINGS.get(first, first.capitalize()), *(_SPELLINGS.get(w, w) for w in rest)]
    return "-".join(spelt)


def quoted(name: str) -> str:
    """Quotation marks set a user's text apart, whatever its grammar. Pages show it in bold."""
    return f"“{shortened(name, 80)}”"


def shortened(text: str, length: int) -> str:
    """The text, cut to this length with an ellipsis."""
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def in_order(names: Iterable[str]) -> list[str]:
    """Amounts by size, as in "Under 15K", "15-24K", "100-124K". Names that start with different
    words before a colon, as slices do, keep their groups."""
    groups: dict[str, int] = {}

    def key(name: str) -> tuple[int, bool, list[str | float]]:
        group, _, value = name.rpartition(": ")
        amount = re.fullmatch(
            r"(?i)(under |below |less than |<=?|over |above |>=?)? ?\W?(\d.*)", value
        )
        words = re.split(r"(\d+(?:,\d{3})*(?:\.\d+)?)", amount[2] if amount else value.lower())
        parts: list[str | float] = [
            float(word.replace(",", "")) if n % 2 else word for n, word in enumerate(words)
        ]
        if amount:
            side = (amount[1] or "").lower()
            parts.insert(2, 0 if not side else 1 if side[:2] in ("ov", "ab", ">", ">=") else -1)
        return groups.setdefault(group, len(groups)), not amount, parts

    return sorted(names, key=key)


def count(number: int, noun: str) -> str:
    """ "1 case", "2,000 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: int) -> str:
    """A time in its largest unit: "5 min", "2 h"."""
    unit, size = next(((u, s) for u, s in _UNITS if seconds >= s), ("second", 1))
    return f"{seconds // size} {'min' if unit == 'minute' else unit[0]}"


def times(number: int) -> str:
    """ "once", "twice", "3 times"."""
    return {1: "once", 2: "twice"}.get(number, f"{number} times")


def ordinal(number: int) -> str:
    """ "1st", "12th"."""
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def rank_text(rank: int, exact: bool) -> str:
    """A rank as an ordinal, marked as an estimate unless it is `exact`."""
    return ordinal(rank) if exact else f"about {ordinal(rank)}"


def fixed(value: float, digits: int, style: str = "f") -> str:
    """A number with this many decimals, or "n/a"."""
    return "n/a" if math.isnan(value) else f"{value:z,.{digits}{style}}".replace("-", "\u2212")


def percent(share: float) -> str:
    """A whole percentage, with a decimal under 1%."""
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def score_text(score: float) -> str:
    """Two decimals, and more near 0 and 1, where click rates and sure cases would look alike."""
    if score < 0.1:
        return f"{score:.3f}" if score >= 0.01 else f"{score:.4f}"
    return f"{score:.2f}" if score < 0.99 else f"{score:.3f}" if score < 0.999 else ">0.999"


def signed(value: float, digits: int = 2) -> str:
    """A number with its sign, or "n/a"."""
    if math.isnan(value):
        return "n/a"
    text = f"{value:+.{digits}f}"
    return text.replace("-", "\u2212") if float(text) else text[1:]


def interval(estimate: Estimate, digits: int = 4) -> str:
    """An estimate's 95% interval, in words."""
    if math.isnan(estimate.low):
        return "too few users for an interval"
    return f"95% interval {signed(estimate.low, digits)} to {signed(estimate.high, digits)}"


def with_interval(estimate: Estimate) -> str:
    """An estimate, with its interval in brackets."""
    return f"{signed(estimate.value, 4)} ({interval(estimate)})"


def listed(parts: list[str]) -> str:
    """ "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
