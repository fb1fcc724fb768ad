"""Removal effects and Shapley values, against stock Captum on the literal model."""

from collections.abc import Callable

import numpy as np
import torch
from captum.attr import FeatureAblation, ShapleyValueSampling

import canviz
from benchmarks.common import milliseconds, record
from canviz.analysis.effects import removal_effects
from canviz.analysis.shapley import shapley_values
from canviz.data.batch import Batch
from tests.support.literal import Literal

CASES = 5
CAPTUM_ORDERS = 50
BATCH_SIZES = (10, 25, 50, 100)


def masked_forward(oracle: Literal, case: Batch) -> Callable[[torch.Tensor], torch.Tensor]:
    """Embeddings are looked up once, outside the timing, which favours Captum."""
    static, candidate, behaviours, _ = oracle.embed(case)

    def forward(keep: torch.Tensor) -> torch.Tensor:
        many = [x.expand(len(keep), *x.shape[1:]) for x in (static, candidate, *behaviours)]
        masks = keep.bool().split([len(history) for history in case.histories], 1)
        return oracle.run(many[0], many[1], many[2:], masks)[0]

    return forward


def one_case(model, oracle: Literal, case: Batch) -> list[float]:
    forward, ones = masked_forward(oracle, case), torch.ones(1, len(case.behaviours))

    def ablate(size: int) -> torch.Tensor:
        return FeatureAblation(forward).attribute(ones, perturbations_per_eval=size)

    def sample() -> np.ndarray:
        sampler = ShapleyValueSampling(forward)
        return sampler.attribute(ones, n_samples=CAPTUM_ORDERS, perturbations_per_eval=best)[
            0
        ].numpy()

    np.testing.assert_allclose(removal_effects(model, case), ablate(50)[0], atol=1e-4)
    ablation = {size: milliseconds(lambda size=size: ablate(size), 7) for size in BATCH_SIZES}
    best = min(ablation, key=ablation.__getitem__)
    truth = shapley_values(model, case, seed=99, permutations=4_000).values

    def error(estimates: list[np.ndarray]) -> float:
        return float(np.sqrt(np.square(np.array(estimates) - truth).mean()))

    theirs = error([sample() for _ in range(4)])
    for orders in range(10, 1_000, 10):  # the fewest that are at least as accurate
        ours = error([shapley_values(model, case, seed, orders).values for seed in range(8)])
        if ours <= theirs:
            break
    return [
        ablation[best],
        milliseconds(lambda: removal_effects(model, case), 50),
        milliseconds(sample, 1),
        milliseconds(lambda: shapley_values(model, case, 0, orders), 9),
        theirs,
        ours,
    ]


def main() -> None:
    torch.manual_seed(0)
    demo = canviz.open()
    model = demo.run.model("can")
    oracle = Literal(model.weights, demo.data.schema, model.ranker.options, torch.float32)
    rows = np.random.default_rng(0).choice(
        np.flatnonzero(demo.data.cases.history_length == 100), CASES
    )
    found = np.mean([one_case(model, oracle, demo.case(row)._study.batch) for row in rows], axis=0)
    record(
        "explanations",
        {
            "removal_ms": {"captum": round(found[0], 1), "canviz": round(found[1], 2)},
            "removal_ratio": round(found[0] / found[1], 1),
            "shapley_ms": {"captum": round(found[2]), "canviz": round(found[3], 1)},
            "shapley_rms_error": {"captum": round(found[4], 4), "canviz": round(found[5], 4)},
            "shapley_ratio": round(found[2] / found[3], 1),
            "rank_100000_items_s": rank_large_catalogue(demo),
        },
    )


def rank_large_catalogue(demo) -> float:
    """The demo's items, repeated: the cost does not depend on which they are."""
    case, items = demo.case(0)._study.batch, np.arange(100_000) % len(demo.data.items)
    return round(
        milliseconds(lambda: demo._space.catalogue.rank(demo.run.model("can"), case, items), 1)
        / 1_000,
        1,
    )


if __name__ == "__main__":
    main()
