"""Reads what is said of a case, and checks each claim by rescoring. It shares no code with the
sentences: it sees only their text, and a function that scores cases."""

import html
import re
from functools import cached_property

import numpy as np

RANK = r"[\d,]+(?:st|nd|rd|th)"
EVIDENCE = rf"\w+ (?P<first>{RANK}), \w+ (?P<second>{RANK})"
TIED = r"(?: \(tied with (?P<{}>\d+) others?\))?"


def number(text):
    return int(re.sub(r"\D", "", text))


def how_often(text):
    return 0 if text is None else {"once": 1, "twice": 2}.get(text) or number(text)


def plain_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


class Truth:
    """One case, edited or not. `score(model, batch)` gives logits; items have distinct names."""

    def __init__(self, run, score, number, hide=(), add=(), candidate=None, fields=None):
        self.run, self.score, self.case = run, score, run.case(number)
        self.logged = self.case._study.batch.behaviours.item
        self.hidden = self.logged[list(hide)]
        self.added = np.array([run.data.item_rows.get_loc(item) for _, item in add], int)
        self.changed = bool(len(hide) or add or fields)
        self.before = self.case.what_if(candidate=candidate)._study.batch
        self.case = self.case.what_if(hide, add, candidate, fields)
        self.batch = self.case._study.batch
        self.past, self.candidate = self.batch.behaviours.item, self.batch.candidate[0]
        self.share = run.data.items["sampling_share"].to_numpy()
        self._merits = {}

    def item(self, name):
        (row,) = np.flatnonzero(self.run.data.items["name"] == name)
        return row

    def merits(self, model, batch):
        items = np.arange(len(self.share))
        whole = np.ones((len(items), len(batch.behaviours)), bool)
        return self.score(model, batch.variants(whole, items)) + np.log(self.share)

    def rank(self, model, without=(), before=False):
        key = model, tuple(without), before
        if key not in self._merits:
            batch = self.before if before else self.batch.keep(~np.isin(self.past, without))
            self._merits[key] = self.merits(model, batch)
        merits = self._merits[key]
        return 1 + int((merits > merits[self.candidate] + 1e-6).sum())

    def gap(self, without=()):
        return self.rank("din", without) - self.rank("can", without)

    def near(self, one, other):
        return abs(one - other) <= min(max(2, 0.1 * min(one, other)), 0.02 * len(self.share))

    @cached_property
    def effects(self):
        """What CAN's logit loses without each item."""
        items = np.unique(self.past)
        keep = self.past != np.r_[-1, items][:, None]
        logits = self.score("can", self.batch.variants(keep, np.full(len(keep), self.candidate)))
        return dict(zip(items, logits[0] - logits[1:], strict=True))


def check_sentences(truth, sentences):
    """Yields each claim's kind, and whether it holds. A sentence that is not read does not."""
    for sentence, check in zip(sentences, (_rank, _pushes, _contrast), strict=True):
        yield from list(check(truth, sentence)) or [(f"unread: {sentence}", False)]


def check_cards(truth, heading):
    """The same for each model's card in the heading of a page or report."""
    for model in ("can", "din"):
        card = re.search(rf'data-model="{model}".*?<b class="cv-name">(.*?)</b>', heading, re.S)
        shown = [number(rank) for rank in re.findall(RANK, plain_text(card[1]))]
        yield "card", shown[-1] == truth.rank(model)
        if truth.changed or len(shown) > 1:
            yield "before and after", shown[:-1] == [truth.rank(model, before=True)]


def _rank(truth, sentence):
    found = re.fullmatch(
        rf"CAN ranks “(?P<name>.*)” (?P<rank>{RANK}){TIED.format('level')} of (?P<of>[\d,]+) items "
        rf"for this \w+(?:, (?P<how>as|much as|up|down) (?:from )?(?:popularity alone would)?"
        rf"|; popularity alone ranks it ) ?\(?(?P<usual>{RANK})?\)?{TIED.format('ties')}"
        r"(?: by popularity alone)?\.",
        sentence,
    )
    if not found:
        return
    rank, own = truth.rank("can"), truth.share[truth.candidate]
    usual, ties = 1 + (truth.share > own).sum(), (truth.share == own).sum() - 1
    said = truth.item(found["name"]), number(found["rank"]), number(found["of"])
    yield "rank", said == (truth.candidate, rank, len(truth.share))
    yield "popularity's rank", number(found["usual"] or found["rank"]) == usual
    if found["how"] == "much as":
        yield "much as", truth.near(rank, usual)
    elif found["how"] in ("up", "down"):
        yield "up or down", rank < usual if found["how"] == "up" else rank > usual
    if found["ties"]:
        yield "tied", int(found["ties"]) == ties


def _pushes(truth, sentence):
    if re.fullmatch(r"The history is empty, so no behaviour moves the score\.", sentence):
        yield "empty", len(truth.logged) == len(truth.past) == 0
    elif re.fullmatch(r"The whole history is hidden, so no behaviour moves the score\.", sentence):
        yield "all hidden", len(truth.logged) > len(truth.past) == 0
    elif sentence == "No single item in the history moves the score much.":
        yield "nothing much", max(map(abs, truth.effects.values())) < 0.0301
    elif found := re.fullmatch(
        r"No item was found that explains the rank: (.*) moves the score most, but moves that of "
        r"some rivals further\.",
        sentence,
    ):
        item = yield from check_subject(truth, found[1])
        effect, moved = truth.effects[item], truth.rank("can", [item]) - truth.rank("can")
        yield "moves most", abs(effect) >= max(map(abs, truth.effects.values())) - 1e-4
        yield "rivals move further", effect * moved < 0
    else:
        for clause in sentence.removesuffix(".").split("; "):
            yield from list(_push(truth, clause)) or [(f"unread: {clause}", False)]


def _push(truth, clause):
    found = re.fullmatch(
        r"(.*) (helps|hurts) the score most(?:, though not enough to change the rank"
        rf"| \(without that, the rank would (fall|rise) to ({RANK})\))",
        clause,
    )
    if not found:
        return
    item = yield from check_subject(truth, found[1])
    sign, rank, without = 1 if found[2] == "helps" else -1, truth.rank("can"), found[4]
    most = max(sign * effect for effect in truth.effects.values())
    yield "most", sign * truth.effects[item] >= max(most - 1e-4, 0)
    yield "rank without", truth.rank("can", [item]) == (number(without) if without else rank)
    if without:
        moved = number(without) - rank
        yield (
            "the rank goes with the score",
            sign * moved > 0 and (found[3] == "fall") == (moved > 0),
        )


def check_subject(truth, words):
    """Yields the check of what is said of an item's past, and returns the item."""
    often = r"(once|twice|\d+ times)"
    name = re.match("“(.*)”", words)
    item = truth.item(name[1]) if name else truth.candidate
    did = re.search(rf"(?:{truth.run._space.wording.action}|logged)(?: it)? {often}", words)
    hidden, added = re.search(r"\((\d+) hidden\)", words), re.search(f"added {often}", words)
    said = [how_often(found and found[1]) for found in (did, hidden, added)]
    counts = [(items == item).sum() for items in (truth.logged, truth.hidden, truth.added)]
    yield "added" if counts[2] else "what the user did", said == counts
    return item


def _contrast(truth, sentence):
    first, second = truth.rank("can"), truth.rank("din")
    if found := re.fullmatch(rf"DIN (roughly )?agrees: ({RANK})\.", sentence):
        yield "rank", number(found[2]) == second
        yield "agrees", truth.near(first, second) if found[1] else first == second
    elif found := re.fullmatch(rf"DIN ranks it (?:(higher|lower), at )?({RANK})(.*)\.", sentence):
        yield "rank", number(found[2]) == second
        if found[1]:
            yield "higher or lower", second < first if found[1] == "higher" else second > first
        if found[3] == "; no reason for the gap was found":
            yield "no reason", True
        elif found[3]:
            yield from list(_reason(truth, found[3])) or [(f"unread: {sentence}", False)]


def _reason(truth, words):
    patterns = {
        "because of": rf", mostly because of (?:“(?P<name>.*)”|the same item in the history) "
        rf"\(without that: {EVIDENCE}\)",
        "goes with the history": rf"\. The gap mostly goes with the history hidden \({EVIDENCE}\), "
        "but was not traced to one item",
        "even with no history": rf", and (?P<way>higher|lower) even with no history \({EVIDENCE}\)",
    }
    for kind, pattern in patterns.items():
        if not (found := re.fullmatch(pattern, words)):
            continue
        without = np.unique(truth.past)
        if kind == "because of":
            without = [truth.item(found["name"]) if found["name"] else truth.candidate]
        ranks = [truth.rank(model, without) for model in ("can", "din")]
        yield "evidence", ranks == [number(found["first"]), number(found["second"])]
        left = truth.gap(without) / truth.gap()
        if kind == "even with no history":
            way = "lower" if truth.gap(without) > 0 else "higher"
            yield kind, left >= 0.5 and not truth.near(*ranks) and way == found["way"]
        else:
            yield kind, abs(left) < 0.5
