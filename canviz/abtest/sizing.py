"""How much traffic an A/B test needs, from a click rate or from a sample of impressions."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from canviz.arrays import Array


@dataclass(frozen=True)
class Traffic:
    """All that sizing needs to know of the control."""

    rate: float
    variance: float  # of the measured rate, times the impressions: rate (1 - rate) if all are alike

    def impressions_per_arm(self, lift: float, power: float) -> float:
        """To detect a relative `lift` with this `power`, two-sided at the 5% level."""
        # The lift scales each user's chance of a click. Of the variance, `rate` is the part that
        # grows in proportion to that chance, and the rest grows with its square.
        scale = 1 + lift
        treated = max(scale * self.rate + scale**2 * (self.variance - self.rate), 0)
        reach = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(power)
        return (self.variance + treated) * (reach / (lift * self.rate)) ** 2


@dataclass(frozen=True)
class Sample:
    """Users' impressions, each of which was kept or dropped by chance. Arrays: [users seen]."""

    clicks: Array
    non_clicks: Array
    clicks_kept: float  # the chance that a click was kept
    non_clicks_kept: float  # never more than that

    @property
    def impressions(self) -> float:
        """How many there were before sampling."""
        clicks, non_clicks = self.clicks.sum(), self.non_clicks.sum()
        return float(clicks / self.clicks_kept + non_clicks / self.non_clicks_kept)

    @property
    def rate(self) -> float:
        """The click rate before sampling."""
        return float(self.clicks.sum() / self.clicks_kept / self.impressions)

    def traffic(self) -> Traffic:
        """The traffic before sampling. Users who were dropped whole do not bias it."""
        return Traffic(self.rate, max(float(self._squares().sum()), 0) / self.impressions)

    def margin(self) -> float:
        """The relative 95% margin that chance leaves on a size worked out from this sample."""
        squares = self._squares()
        if squares.sum() <= 0:
            return math.inf
        on_users = squares / squares.sum() - 2 * self.clicks / self.clicks.sum()
        shown = self.clicks / self.clicks_kept + self.non_clicks / self.non_clicks_kept
        spread = max(on_users.std(), (on_users + shown / shown.sum()).std())  # or on impressions
        return 1.96 * float(spread * len(shown) ** 0.5)

    def users(self) -> tuple[float, float]:
        """The fewest and the most that there were, counting those who were dropped whole."""
        seen = len(self.clicks)
        # The odds against being kept.
        click_odds, other_odds = (1 / kept - 1 for kept in (self.clicks_kept, self.non_clicks_kept))
        if other_odds <= 1:  # Good and Toulmin's estimate, which is stable only this far
            unseen = -((-click_odds) ** self.clicks * (-other_odds) ** self.non_clicks).sum()
            return (seen + max(float(unseen), 0),) * 2
        rows = self.clicks + self.non_clicks
        if not click_odds:  # then nobody who clicked was dropped
            rows, click_odds = rows[self.clicks == 0], other_odds
        once, twice = np.count_nonzero(rows == 1), np.count_nonzero(rows == 2)
        # Chao and Lin's lower bound. The upper is reached if all who were dropped had one row.
        fewest = once**2 / (2 * twice + once / click_odds) if once else 0
        return seen + fewest, seen + once * other_odds

    def _squares(self) -> Array:
        """Each user's (clicks - rate x impressions) squared, less what sampling adds to it."""
        up, down = (1 - self.rate) / self.clicks_kept, self.rate / self.non_clicks_kept
        added = up**2 * (1 - self.clicks_kept) * self.clicks
        added += down**2 * (1 - self.non_clicks_kept) * self.non_clicks
        return np.asarray((up * self.clicks - down * self.non_clicks) ** 2 - added)
