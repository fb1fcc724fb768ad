"""Each library's DIN at a given size, with a function that scores a batch."""

import sys
import types

import torch

HISTORY = ("item", "category")


def deepctr(sizes, width, length, hidden, activation, softmax):
    # Its import would otherwise look up the latest version online.
    sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=lambda version: None)
    from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat
    from deepctr_torch.layers.activation import Dice
    from deepctr_torch.models import DIN

    columns = [SparseFeat(name, size, _width(name, width)) for name, size in sizes.items()]
    for name in HISTORY:
        shared = SparseFeat(f"hist_{name}", sizes[name], width, embedding_name=name)
        columns.append(VarLenSparseFeat(shared, length, length_name="length"))
    own = {"att_hidden_size": hidden, "att_activation": activation[0]}
    model = DIN(columns, list(HISTORY), att_weight_normalization=softmax, **own)
    if activation[1] == "dice":  # its own option builds a Dice for three axes, and then fails
        model.dnn.activation_layers = torch.nn.ModuleList([Dice(256), Dice(128)])

    def predict(rows):
        return model(torch.column_stack([rows[name] for name in model.feature_index]).float())[:, 0]

    return model, predict


def fuxictr(sizes, width, length, hidden, activation, softmax):
    """The package ships DIN's layers and not the model, which is assembled here."""
    from fuxictr.pytorch.layers import Dice, DIN_Attention, MLP_Block

    widths = {name: _width(name, width) for name in sizes}
    tables = torch.nn.ModuleDict(
        {f"of_{n}": torch.nn.Embedding(sizes[n], w, 0) for n, w in widths.items()}
    )
    attention = DIN_Attention(2 * width, list(hidden), activation[0], use_softmax=softmax)
    units = [Dice(256), Dice(128)] if activation[1] == "dice" else "relu"
    tower = MLP_Block(sum(widths.values()) + 2 * width, [256, 128], units, 1, "sigmoid")
    model = torch.nn.ModuleList([tables, attention, tower])
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            torch.nn.init.normal_(module.weight[1:], std=1e-4)
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.xavier_normal_(module.weight)
            torch.nn.init.zeros_(module.bias)

    def predict(rows):
        fields = {name: tables[f"of_{name}"](rows[name]) for name in sizes}
        history = torch.cat([tables[f"of_{name}"](rows[f"hist_{name}"]) for name in HISTORY], -1)
        pooled = attention(
            torch.cat([fields[n] for n in HISTORY], -1), history, rows["hist_item"] > 0
        )
        return tower(torch.cat([*fields.values(), pooled], -1))[:, 0]

    return model, predict


def rechub(sizes, width, length, hidden, activation, softmax):
    """Its tower always uses Dice, and it needs a field besides the candidate's."""
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models.ranking import DIN

    model = DIN(
        [SparseFeature(name, size, 8) for name, size in sizes.items() if name not in HISTORY],
        [SequenceFeature(f"hist_{n}", sizes[n], width, "concat", shared_with=n) for n in HISTORY],
        [SparseFeature(name, sizes[name], width) for name in HISTORY],
        {"dims": [256, 128]},
        {"dims": list(hidden), "activation": activation[0], "use_softmax": softmax},
    )
    return model, model


def _width(name, width):
    return width if name in HISTORY else 8


NETWORKS = {"deepctr-torch": deepctr, "fuxictr": fuxictr, "torch-rechub": rechub}
