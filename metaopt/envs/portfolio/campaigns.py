"""The differential evolutions of Portfolio-v1, which run from start to end in one turn.

A population that shrinks over its budget is poor until the end. Chosen period by period, it would
never be seen to win. So an action gives it a share of the remaining budget as a budget of its own.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from metaopt.envs.features import level
from metaopt.envs.portfolio.archive import Archive, summarise
from metaopt.envs.portfolio.member import Member
from metaopt.kernels.arrays import Flags, Floats, Ints, Records, record_type
from metaopt.kernels.chain import Calls, calls_of, in_kernels
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.optimizers.base import Board, Turn, copy_point
from metaopt.optimizers.l_shade import LShade
from metaopt.optimizers.l_srtde import LSrtde
from metaopt.optimizers.population import Population

_SMALLEST, _LARGEST = 8, 400
_HOPELESS = 1e-4  # the population's range of values, as a share of its distance from the best
_CAMPAIGN = record_type(began=np.int64, span=np.int64, lowest=np.float64)


@kernel
def _keep_time(status: Records, own: Records, campaigns: Records, rows: Ints) -> None:
    for run in rows:
        own[run].budget = campaigns[run].span
        own[run].used = min(status[run].used - campaigns[run].began, campaigns[run].span)


@kernel
def _check_course(
    status: Records, population: Population, campaigns: Records, goes_on: Flags, rows: Ints
) -> None:
    for k, run in enumerate(rows):
        campaign, lowest, highest = campaigns[run], math.inf, -math.inf
        for value in population.values[run, : population.census[run].size]:
            lowest, highest = min(lowest, value), max(highest, value)
        settled = max(1e-14 * abs(lowest), _HOPELESS * (lowest - status[run].best))
        campaign.lowest = lowest
        has_time = status[run].used < campaign.began + campaign.span
        goes_on[k] = has_time and not highest - lowest <= settled < math.inf


@kernel
def _observe_campaigns(
    status: Records, campaigns: Records, scales: Floats, rows: Ints, out: Floats
) -> None:
    for k, run in enumerate(rows):
        if campaigns[run].span:
            out[k, 0] = level(campaigns[run].lowest - status[run].best, scales[k])


@kernel
def _seed_from(board: Board, archive: Archive, rows: Ints) -> None:
    """The best niches take up to half of the first population's places."""
    for run in rows:
        dim = board.status[run].dim
        summarise(archive, run, dim)
        for k in range(min(archive.ledgers[run].count, board.asked[run] // 2)):
            copy_point(archive.points[run, archive.order[run, k]], board.points[run, k], dim)


def _sized(wanted: float, largest: int) -> int:
    """The competitions' sizes suit 20,000 evaluations per dimension. These suit any budget."""
    return max(_SMALLEST, min(round(wanted), largest, _LARGEST))


class _SizedSrtde(LSrtde):
    @classmethod
    def population_size(cls, dim: int, budget: int, params: Any) -> int:
        return _sized(math.sqrt(budget), super().population_size(max(dim, 4), budget, params))


class _SizedShade(LShade):
    @classmethod
    def population_size(cls, dim: int, budget: int, params: Any) -> int:
        return _sized(0.6 * math.sqrt(budget), super().population_size(max(dim, 4), budget, params))


class _Campaigns(Member):
    shares: ClassVar[Mapping[str, float]]  # of the remaining budget, by action

    def attach(self, board: Board, max_dim: int, budget: int) -> None:
        self._own = np.zeros_like(board.status)  # as the optimizer sees it, with its own budget
        super().attach(board._replace(status=self._own), max_dim, budget)
        self.board, self._handler = board, self.optimizer.handling_constraints()
        self._campaigns, self._call = np.zeros(len(board.status), _CAMPAIGN), DirectCalls()

    def reset(self, rows: Ints) -> None:
        self._campaigns[rows] = 0

    def hand_over(self, rows: Ints, action: str) -> None:
        status, campaigns, own = self.board.status[rows], self._campaigns, self._own
        span = np.ceil(self.shares[action] * (status["budget"] - status["used"]))
        campaigns["began"][rows], campaigns["span"][rows] = status["used"], span
        own[rows], self._is_seeded = status, action.endswith("elite")
        own["used"][rows], own["budget"][rows] = 0, span

    @property
    def opening(self) -> Turn:
        return Turn(self._ask_first, self._handler.tell_first)

    def _ask_first(self, rows: Ints) -> None:
        self._handler.ask_first(rows)
        if self._is_seeded:
            _seed_from(self.board, self.shared.archive, rows)

    @property
    def turn(self) -> Turn:
        return Turn(self._handler.ask, self._tell)

    @in_kernels
    def _tell(self) -> Calls:
        yield _keep_time, self.board.status, self._own, self._campaigns
        yield from calls_of(self._handler.tell)

    def holds(self, rows: Ints) -> Flags:
        goes_on = np.zeros(len(rows), np.bool_)
        _check_course(self.board.status, self.optimizer.population, self._campaigns, goes_on, rows)
        return goes_on

    def turn_ends(self, rows: Ints, ends: Ints) -> Ints:
        return np.minimum(ends, self._campaigns["began"][rows] + self._campaigns["span"][rows])

    def observe(self, rows: Ints, scales: Floats, out: Floats) -> None:
        _observe_campaigns(self.board.status, self._campaigns, scales, rows, out)


class SRTDECampaigns(_Campaigns):
    kind, params, prefix = _SizedSrtde, LSrtde.Params(), "srtde-"
    shares: ClassVar = {"srtde-brief": 0.3, "srtde-long": 0.85}
    actions, feature_names = {"srtde-brief": 0.08, "srtde-long": 0.07}, ("srtde-gap",)


class ShadeCampaigns(_Campaigns):
    kind, params, prefix = _SizedShade, LShade.Params(), "shade-"
    shares: ClassVar = {"shade-elite": 0.3, "shade-long": 0.85}
    actions, feature_names = {"shade-elite": 0.08, "shade-long": 0.07}, ("shade-gap",)
