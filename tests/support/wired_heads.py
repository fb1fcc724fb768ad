"""A CAN whose heads are wired by hand, so that they earn names."""

import numpy as np
import torch

from canviz.nn.options import dimension_order
from tests.support.planted import random_cases, random_model

DATA = random_cases(cases=600, lengths=(20,))
SHAPE = {"width": 64, "hidden": 32}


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
