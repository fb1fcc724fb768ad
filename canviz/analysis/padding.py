"""The attention that a model without a mask spends on padding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from canviz.analysis.bootstrap import UNMEASURED, Difference, paired_difference
from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array
from canviz.capabilities import AttentionSite
from canviz.data.batch import Dataset
from canviz.model import Intervention, Model, at_each, score_cases
from canviz.progress import Progress, silent

CASES = 3_000


@dataclass(frozen=True)
class PaddingStudy(Summary):
    """How much attention padding gets, and what that does to the scores."""

    share: Array  # of the attention, over the sequences that are not empty
    logit_change: Array  # its mean size, with padding's attention taken away; NaN for a recording
    masked: Difference  # with it taken away, minus the model's own

    needs = ("attention",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, cases, shares, logits = at_most(data, rows, CASES), data.cases, [np.zeros(0)], []
        for _, batch in data.batches(rows, progress, "Looking at padding"):
            trace = model.trace(batch)
            logits.append(trace.logit)
            for attention, history in zip(trace.attention, batch.histories, strict=True):
                if attention.padding is not None:
                    shares.append(attention.padding[np.unique(history.batch_index)])
        share, logit = (
            np.nan_to_num(pd.Series(np.concatenate(shares)).mean()),
            np.concatenate(logits),
        )
        if not (share and model.capabilities.rescores):
            return cls(np.array(share), np.array(np.nan), UNMEASURED)
        edit = at_each(model.capabilities.of_type(AttentionSite), Intervention(mask_padding=True))
        masked = score_cases(model, data, rows, edit)
        change = paired_difference(cases.label[rows], cases.user_code[rows], masked, logit)
        return cls(np.array(share), np.abs(masked - logit).mean(), change)
