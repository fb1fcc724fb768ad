"""Each model learns the signal that it exists for, and a like-sized model without that part does
not.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from canviz.analysis.fields import FieldStudy
from canviz.data.cases import SECOND_LABEL
from canviz.data.vocabulary import decode_target, fit_target
from canviz.errors import InputError
from canviz.metrics import auc
from canviz.model import score_cases, second_target
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.training.loop import fit
from tests.support.planted import START, random_cases

DATA = random_cases(cases=5_000, lengths=(4,), shortest=4, items=16)
PAST = DATA.cases.events.item.reshape(-1, 4)
CATEGORY, DEVICE = DATA.cases.item % 4, DATA.cases.fields["device"].map("abc".index).to_numpy()
RANDOM = np.random.default_rng(0)


def labelled(label, **events):
    table = DATA.cases.table.assign(label=np.asarray(label, np.int8))
    cases = replace(DATA.cases, table=table, events=replace(DATA.cases.events, **events))
    return replace(DATA, cases=cases)


def learned(data, **options):
    """The model, and its AUC on cases that it was neither trained nor chosen on."""
    train, validation, test = (
        replace(data, cases=data.cases.take(rows))
        for rows in np.split(np.arange(5_000), [4_000, 4_300])
    )
    sizes = {
        "width": 8,
        "hidden": 16,
        "heads": 2,
        "pair_width": 8,
        "tower": (16,),
        "batch_size": 200,
    }
    recipe = model_options(sizes | {"epochs": 6, "checks": 1, "learning_rate": 0.02} | options)
    model = LoadedRanker(fit(train, validation, recipe, 0, torch.device("cpu")).ranker)
    return model, auc(test.cases.label, score_cases(model, test)), test


PAIR = labelled(
    np.array([[1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1]])[DEVICE, CATEGORY] == DATA.cases.item // 8
)
PARTNER = labelled(((DATA.cases.item[:, None] * 5 + 3) % 16 == PAST).any(1))
ORDER = labelled(PAST[:, 3] // 8 > PAST[:, 0] // 8)
GAPS = RANDOM.choice([60, 86_400], PAST.shape)
SESSION = labelled(GAPS[:, 2] == 60, time=START + GAPS.ravel().cumsum().astype(float))
NARROW = {"tower": (1,), "activation": "dice"}


@pytest.mark.parametrize(
    ("data", "options", "without"),
    [
        (PAIR, NARROW | {"kind": "can-fields", "attention_rate": 1}, {"kind": "pool"}),
        (PAIR, NARROW | {"kind": "deepfm"}, {"kind": "pool"}),
        (PAIR, NARROW | {"kind": "xdeepfm"}, {"kind": "pool"}),
        (PAIR, NARROW | {"kind": "can", "base": "dcn"}, {"base": "none"}),
        (PAIR, NARROW | {"kind": "can", "base": "fibinet"}, {"base": "none"}),
        (PARTNER, {"kind": "can-micro", "width": 2}, {"kind": "pool"}),
        (
            PARTNER,
            {"kind": "can", "gate_init": 1e-6, "gate_rate": 0, "width": 32, "branch": "din"},
            {"branch": "none"},
        ),
        (ORDER, {"kind": "dien", "attention_rate": 1, "epochs": 12}, {"kind": "pool"}),
        (
            ORDER,
            {"kind": "can", "positions": False, "attention_rate": 1, "branch": "gru"},
            {"branch": "none"},
        ),
        (SESSION, {"kind": "dsin", "attention_rate": 1}, {"session_gap": 1e9}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_part_learns_its_signal(data, options, without):
    with_it, without_it = learned(data, **options)[1], learned(data, **options | without)[1]
    assert with_it > max(0.88, without_it + 0.08)


def test_the_link_that_matters_most_joins_the_planted_fields():
    model, _, test = learned(PAIR, kind="can-fields", attention_rate=1, **NARROW)
    study, names = (
        FieldStudy.measure(model, test, test.cases.measured),
        model.capabilities.attended_fields,
    )
    reads = names[study.effect.sum(0).argmax()]
    assert reads in ("item", "device", "category")
    assert study.effect[:, names.index("age")].sum() < study.effect.sum(0).max() / 2


@pytest.mark.parametrize("binary", [True, False])
def test_a_second_target_is_learned_where_it_is_known(binary):
    signal = (PAST % 2).sum(1)
    second = np.where(PAIR.cases.label == 1, signal >= 2 if binary else 10.0 * 2**signal, np.nan)
    cases = replace(PAIR.cases, table=PAIR.cases.table.assign(**{SECOND_LABEL: second}))
    target = fit_target("kept", cases.table[SECOND_LABEL])
    data = replace(
        PAIR, cases=cases, schema=PAIR.schema.model_copy(update={"second_target": target})
    )
    model, first, test = learned(data, kind="can", second_target=True, epochs=8)
    wanted = test.cases.table[SECOND_LABEL].to_numpy()
    found = decode_target(target, score_cases(second_target(model), test))
    assert first > 0.9
    assert np.nanmean(np.abs(found - wanted)) < 0.25 * np.nanstd(wanted)


def test_random_delay_and_the_age_input_recover_a_loss_to_stale_histories():
    """The label follows the newest behaviour. A minute late, the newest is one that misleads."""
    items = PAST.copy()
    items[:, 2] = items[:, 3] % 8 + 8 * (1 - items[:, 3] // 8)
    items[:, :2] = RANDOM.integers(16, size=(len(items), 2))
    time = np.tile(2.0 * START - np.array([4e5, 3e5, 2e5, 2]), len(items))
    data = labelled(items[:, 3] // 8, item=items.ravel(), time=time)

    def late(**options):
        model, _, test = learned(data, kind="can", width=16, epochs=10, **options)
        return auc(test.cases.label, model.score(test.batch(test.cases.measured, None, 60.0)))

    assert late() < 0.5 < 0.9 < late(random_delay=600, feature_age=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "can", "second_target": True}, "second_label=NAME"),
        (
            {"kind": "can-fields", "pair_prior": [("item", "colour", 1)]},
            "names 'colour'; the fields",
        ),
        ({"kind": "dsin"}, "dsin needs the time of each behaviour"),
        ({"kind": "din", "random_delay": 5}, "random_delay needs the time"),
    ],
)
def test_a_model_that_the_data_cannot_feed_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        learned(labelled(DATA.cases.label, time=np.full(PAST.size, np.nan)), **options)


def test_one_field_is_too_few_for_can_fields():
    alone = replace(DATA, schema=DATA.schema.model_copy(update={"fields": DATA.schema.fields[:1]}))
    with pytest.raises(InputError, match="at least two fields"):
        learned(alone, kind="can-fields")
