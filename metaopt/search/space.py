"""The finite box in which a method searches, and how it follows a search that lacks bounds."""

import numpy as np

from metaopt.kernels.arrays import Flags, Floats
from metaopt.objectives.box import Box
from metaopt.search.search import Search

_REACH = 3.0  # the first box spans so many scales on each side of the start
_GROWTH = 10.0
_AT_WALL = 0.9  # of the reach
_WIDEST = 1e300


class Space:
    """The coordinates whose bounds differ. Where a bound is missing, a wall stands in for it."""

    def __init__(self, search: Search, centre: Floats | None, reach: Floats | None = None) -> None:
        self._search, self._free = search, np.flatnonzero(search.free)
        bounds, is_open = (
            search.bounds.copy(),
            np.isinf(search.bounds[:, 0]) | np.isinf(search.bounds[:, 1]),
        )
        self.is_open = bool(is_open.any())
        if self.is_open:
            assert centre is not None
            if reach is None:
                usual = np.maximum(np.abs(centre), 1.0)
                reach = _REACH * np.minimum(
                    np.where(search.scale > 0, search.scale, usual), _WIDEST
                )
            reach = np.maximum(reach, 8 * np.spacing(np.abs(centre)))
            self._centre = centre
            self._reach = reach = np.where(search.integrality, np.ceil(reach), reach)
            walls = np.clip(
                centre[:, None] + reach[:, None] * [-1, 1], *search.bounds.T[:, :, None]
            )
            bounds[is_open] = np.nan_to_num(walls[is_open])
            self._has_room = (
                is_open[:, None] & (bounds != search.bounds) & (reach < _WIDEST)[:, None]
            )
            self._pressed_since = np.full(len(centre), np.inf)
        self._fixed = bounds[:, 0]
        self.bounds, self.integrality = bounds[self._free], search.integrality[self._free]
        self.dim, self._box = len(self._free), Box(self.bounds, self.integrality)

    def from_unit(self, unit_points: Floats) -> Floats:
        if self.dim == len(self._fixed):
            return self._box.from_unit(unit_points)
        points = np.tile(self._fixed, (len(unit_points), 1))
        points[:, self._free] = self._box.from_unit(unit_points)
        return points

    def to_unit(self, points: Floats) -> Floats:
        return self._box.to_unit(points[:, self._free])

    def holds(self, points: Floats) -> Flags:
        free = points[:, self._free]
        return np.count_nonzero(np.clip(free, *self.bounds.T) != free, axis=1) == 0

    def enlarged(self, best: Floats, count: int) -> "Space | None":
        """A wider space around the best point, once that has stayed at a wall for a while."""
        offsets = (best - self._centre) / self._reach
        pressure = np.abs(offsets) * np.where(offsets < 0, *self._has_room.T)
        since = np.where(pressure > _AT_WALL, np.minimum(self._pressed_since, count), np.inf)
        self._pressed_since = since
        if count - since.min() < 10 * self.dim + 20:
            return None
        return Space(self._search, best, self._reach * np.where(pressure > 0.5, _GROWTH, 1.0))
