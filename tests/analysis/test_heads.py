from dataclasses import replace

import numpy as np
import pytest
import torch

from canviz.analysis.heads import HeadStudy
from canviz.analysis.relations import relations
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can
from canviz.nn.options import dimension_order
from canviz.training.loop import fit
from tests.support.planted import random_cases, random_model

DATA = random_cases(cases=600, lengths=(20,))
SHAPE = {"width": 64, "hidden": 32}


def names(model):
    study = HeadStudy.measure(model, DATA, DATA.cases.measured)
    return study, {earned.head: earned.name for earned in study.names_earned(DATA.schema)}


def wired(followed):
    """Real weights, by which a head opens when the candidate and a behaviour share a field."""
    model = random_model(DATA, scale=0.1, **SHAPE)
    fields = np.array(model.capabilities.gates[0].fields)
    source = dimension_order(64, heads=4)
    tables, encoder = model.ranker.embeddings.tables, model.ranker.encoders[0]
    encoder.positions.zero_()
    # Four category dimensions spell the category, and three item dimensions the price band.
    spelt = {
        "category": np.flatnonzero(fields == "category")[:4],
        "price": np.flatnonzero(fields == "item")[:3],
    }
    tables[1][2:, source[spelt["category"]] - 32] = torch.eye(4)
    band = np.unique(DATA.item_fields["price"], return_inverse=True)[1]
    codes = torch.tensor(DATA.encoded_items["item"]).long()
    tables[0][codes[:, None], torch.tensor(source[spelt["price"]])] = torch.eye(3)[band]
    for head, field in followed.items():
        encoder.gates.first.weight[8 * head] = encoder.gates.first.bias[8 * head] = 0
        encoder.gates.first.weight[8 * head, 128 + spelt[field]] = 1  # the block that reads t * b
        encoder.gates.last_weight[head, :, 0] = 2
    return model


def test_heads_built_to_follow_category_and_price_get_those_names():
    study, earned = names(wired({0: "category", 2: "price"}))
    assert earned == {0: "category matcher", 2: "price matcher"}
    category = [relation.name for relation in relations(DATA.schema)].index("same category")
    assert study.effect[0, category, 0] == pytest.approx(0.88 - 0.5, abs=0.02)


def test_heads_that_all_follow_the_category_are_alike_and_earn_no_name():
    study, earned = names(wired(dict.fromkeys(range(4), "category")))
    assert earned == {}
    assert study.similarity.min() > 0.95
    assert study.redundancy.min() > 0.95


@pytest.mark.parametrize("seed", range(10))
def test_random_weights_earn_no_name(seed):
    assert names(random_model(DATA, seed, scale=0.2 + seed / 10, **SHAPE))[1] == {}


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_earn_no_name(seed):
    table = DATA.cases.table.assign(label=np.random.default_rng(seed).permutation(DATA.cases.label))
    noise = replace(DATA, cases=replace(DATA.cases, table=table))
    recipe = can.Options(kind="can", epochs=15, batch_size=128, patience=0, gate_rate=1, **SHAPE)
    assert names(LoadedRanker(fit(noise, noise, recipe, seed, torch.device("cpu")).ranker))[1] == {}
