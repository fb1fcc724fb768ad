from dataclasses import replace

import numpy as np
import pytest
import torch

from canviz.analysis.heads import HeadStudy
from canviz.analysis.relations import relations
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import can
from canviz.training.loop import fit
from tests.support.planted import random_model
from tests.support.wired_heads import DATA, SHAPE, wired


def names(model):
    study = HeadStudy.measure(model, DATA, DATA.cases.measured)
    return study, {earned.head: earned.name for earned in study.names_earned(DATA.schema)}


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
