"""Where the gate doctor draws its lines."""

import math

from pydantic import Field

from canviz.capabilities import GateSite
from canviz.data.schema import Frozen

SHUT = 0.1
OPEN = 0.9


class Thresholds(Frozen):
    """Each can be set with `canviz check --threshold`."""

    shut: float = Field(default=SHUT, gt=0, lt=0.5)  # a gate below this is shut
    open: float = Field(default=OPEN, gt=0.5, lt=1)
    stuck: float = Field(default=0.99, gt=0.5, le=1)  # share of behaviours, and of attention
    constant: float = Field(default=0.01, ge=0)  # standard deviation
    selective: float = Field(default=0.25, gt=0)  # share of behaviours minus share of attention
    switching: float = Field(default=0.8, gt=0, le=1)  # share shut or open
    fault: float = Field(default=0.25, ge=0, le=1)  # share of a site's gates that are stuck
    collapsed: float = Field(default=0.5, gt=0, le=1)  # mean share on the top behaviour
    dead: float = Field(default=0.25, ge=0, le=1)  # share of a layer's hidden units

    def ends(self, site: GateSite) -> tuple[float, float]:
        """Below what a gate of the `site` is shut, and above what it is open, from 0 to 1."""
        if not site.bounded:
            return 1e-6, math.inf  # only zero is shut
        return self.shut * even_share(site), self.open


def even_share(site: GateSite) -> float:
    """What a router's lines are scaled by, as its many weights must all be small. Else 1."""
    return 1 / site.width if site.experts else 1.0


DEFAULT_THRESHOLDS = Thresholds()
