import numpy as np
import pytest

from canviz.analysis.effects import Effects
from canviz.report.story import Setting, Standing, tell
from canviz.report.wording import Wording, ordinal

NAMES = np.array(["Chips", "Salsa", "Soap"])
SETTING = Setting(
    Wording("household", "bought", "invented", True),
    NAMES,
    0,
    np.array([1, 1, 1, 1, 2]),
    1_379,
    False,
    20,
)


def standing(model, rank, salsa, soap, without=(41, 2), empty=0.0):
    unused = [np.zeros(5)] * 7
    effects = Effects(1.0, empty, *unused, np.array([1, 2]), np.array([salsa, soap]))
    return Standing(model, effects, rank, dict(zip((1, 2), without, strict=True)))


def test_the_three_sentences():
    assert tell(SETTING, standing("can", 3, 0.9, -0.2), standing("din", 30, 0.1, -0.2)) == [
        "CAN ranks “Chips” 3rd of 1,379 items for this household, up from 20th by popularity "
        "alone.",
        "“Salsa”, bought 4 times, helps most (without that it would fall to 41st); "
        "“Soap”, bought once, hurts most (without that it would rise to 2nd).",
        "DIN ranks it lower, at 30th: “Salsa” helps more in CAN than in DIN.",
    ]


@pytest.mark.parametrize(
    ("first", "words"),
    [
        (standing("can", 3, 0.01, -0.01), "No single item"),
        (standing("can", 3, 0.9, 0.1, without=(3, 3)), "not enough to change the rank"),
        (standing("can", 3, 0.9, 0.1, without=(1, 3)), "helps rival items even more"),
    ],
)
def test_a_push_never_claims_more_than_the_ranks_show(first, words):
    assert words in tell(SETTING, first, None)[1]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (standing("din", 4, 0.1, 0.0), "DIN roughly agrees: 4th."),
        (standing("din", 90, -0.4, -0.2), "helps in CAN but hurts in DIN"),
        (standing("din", 90, 0.9, -0.2, empty=-2), "even with no history"),
        (standing("din", 90, 0.9, -0.2), "no single item in the history accounts for the gap"),
    ],
)
def test_why_the_models_differ(second, words):
    assert words in tell(SETTING, standing("can", 3, 0.9, -0.2), second)[2]


def test_ordinals():
    assert [ordinal(n) for n in (1, 12, 22, 113, 1_003)] == [
        "1st",
        "12th",
        "22nd",
        "113th",
        "1,003rd",
    ]
