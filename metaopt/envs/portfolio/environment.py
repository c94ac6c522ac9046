"""The portfolio's actions and features, which are those of its members put side by side."""

import math
import pkgutil
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from metaopt.engine.engine import Engine
from metaopt.envs.features import RunFeatures, decades, level
from metaopt.envs.parts import FeatureSet, PeriodicActions
from metaopt.envs.portfolio.member import Member, OptimizerMember, UserMember, starting_size
from metaopt.inputs.contracts import derives_from, name_of
from metaopt.inputs.errors import InputError, fold, unknown
from metaopt.inputs.references import is_reference, resolve
from metaopt.kernels.arrays import Floats, Ints, Records, record_type
from metaopt.kernels.compile import kernel
from metaopt.optimizers.catalogue import OPTIMIZERS, names_optimizer, parse_optimizer, split_methods
from metaopt.optimizers.random_search import RandomSearch
from metaopt.optimizers.user import UserOptimizer, as_optimizer

_STANDARD, _LOCAL = "metaopt.envs.portfolio.standard:", "metaopt.envs.portfolio.local:"
_STRATEGIES, _CAMPAIGNS = "metaopt.envs.portfolio.strategies:", "metaopt.envs.portfolio.campaigns:"
V0_MEMBERS = {
    "small-de": f"{_STANDARD}SmallDE",
    "small-cma": f"{_STANDARD}SmallCMA",
    "large-cma": f"{_STANDARD}LargeCMA",
    "newton": f"{_STANDARD}Newton",
    "coordinate": f"{_STANDARD}Coordinate",
}
# A line here lets the option `pool` name a subclass of `Member`, and puts it through the shared
# tests. Every optimizer in `OPTIMIZERS` is a member without one.
MEMBERS = {
    "small-de": f"{_STANDARD}SmallDE",
    "small-cma": f"{_STRATEGIES}QuickCMA",
    "large-cma": f"{_STRATEGIES}PatientCMA",
    "lq-cma": f"{_STRATEGIES}SurrogateCMA",
    "sep-cma": f"{_STRATEGIES}DiagonalCMA",
    "newton": f"{_LOCAL}InheritingNewton",
    "coordinate": f"{_LOCAL}SeparableCoordinate",
    "unmixed": f"{_LOCAL}Unmixed",
    "sqp": f"{_LOCAL}SQP",
    "trust": f"{_LOCAL}TrustRegion",
    "srtde": f"{_CAMPAIGNS}SRTDECampaigns",
    "shade-de": f"{_CAMPAIGNS}ShadeCampaigns",
}


def find_member(given: Any, members: Mapping[str, str]) -> Member:
    """One of `members`, a built-in optimizer with any parameters, or a user's class."""
    if names_optimizer(given):
        return OptimizerMember(*parse_optimizer(given))
    if isinstance(given, str) and not is_reference(given):
        if (name := fold(given.partition(":")[0])) in members and name != fold(given):
            raise InputError(f"{name} has no parameters; only the classical methods have them")
        if fold(given) not in members:
            raise unknown("member", given, [*members, *OPTIMIZERS])
        return pkgutil.resolve_name(members[fold(given)])()
    if derives_from(part := resolve(given), Member):
        return part()
    kind, params = as_optimizer(part)
    return (UserMember if kind is UserOptimizer else OptimizerMember)(name_of(part), kind, params)


class _StartingPoints(RandomSearch):
    """Every portfolio begins with the same uniform sample, whatever its members."""

    redraws = True

    def ask_first(self, rows: Ints) -> None:
        status = self.board.status[rows]
        self._ask_uniform(rows, starting_size(status["dim"], status["budget"]))


class PortfolioActions(PeriodicActions):
    baselines = ("l-shade", "ipop-cma-es")
    known: ClassVar[Mapping[str, str]] = V0_MEMBERS
    # Checkpoints that name no pool mean this one, so another list needs another version of the id.
    default_pool: ClassVar[tuple[str, ...]] = tuple(V0_MEMBERS)

    def __init__(self, pool: Any = None, period: int | None = None) -> None:
        listed = self.default_pool if pool is None else split_methods(pool)
        self.members = [find_member(each, self.known) for each in listed]
        if not self.members:
            raise InputError("a portfolio needs at least one member")
        self.names = tuple(name for member in self.members for name in member.actions)
        for name, count in Counter(map(fold, self.names)).items():
            if count > 1:
                raise InputError(f"two members have the action {name}; list each member once")
        self.prior = tuple(odds for member in self.members for odds in member.actions.values())
        self.space = spaces.Discrete(len(self.names))
        counts = [len(member.actions) for member in self.members]
        self.member_of_action = np.repeat(np.arange(len(counts)), counts)
        super().__init__(period)

    def capacity(self, dim: int, budget: int) -> int:
        sizes = (member.capacity(dim, budget) for member in self.members)
        return max(int(starting_size(dim, budget)), *sizes)

    def attach(self, engine: Engine) -> None:
        self._engine, shape = engine, (engine.board, engine.max_dim, engine.budget)
        self._starting_points: RandomSearch = _StartingPoints(*shape, _StartingPoints.Params())
        for k, member in enumerate(self.members):
            member.attach(*shape)
            member.share_memory(self.members[:k])
        self.latest = np.zeros(len(engine.used), np.int64)  # each run's last action, or −1

    def start(self, rows: Ints) -> None:
        self._engine.start(self._starting_points, rows)
        going = rows[~self._engine.finished[rows]]
        for member in self.members:
            member.reset(going)
        self.latest[rows] = -1

    def apply(self, rows: Ints, actions: Ints) -> None:
        engine, numbers = self._engine, self.member_of_action[actions]
        self.latest[rows] = actions
        for action in set(actions.tolist()):
            member = self.members[self.member_of_action[action]]
            member.hand_over(rows[actions == action], self.names[action])
        uncounted = self.uncounted(rows)
        until = self._period_ends(rows, uncounted)
        while len(rows):  # a turn goes on for as many evaluations as did not count
            for number in sorted(set(numbers.tolist())):
                turn = numbers == number
                engine.advance(self.members[number].turn, rows[turn], until[turn])
            earlier, uncounted = uncounted, self.uncounted(rows)
            until += uncounted - earlier
            due = ~engine.finished[rows] & (engine.used[rows] < until)
            rows, numbers, until, uncounted = rows[due], numbers[due], until[due], uncounted[due]

    def uncounted(self, rows: Ints) -> Ints:
        total = np.zeros(len(rows), np.int64)
        for member in self.members:
            total += member.uncounted(rows)
        return total


_RECORD_NAMES = ("share", "idle", "best-gain", "gain-trend", "found-best")
_RECORD = record_type(
    spent=np.int64,
    idle=np.int64,  # evaluations that it has spent since it last lowered the best value
    gain=np.float64,  # by how much it did
    earlier_gain=np.float64,
)
_SEEN = record_type(used=np.int64, best=np.float64, finder=np.int64)
_AFTER_RECORDS = ("de-f", "de-cr")  # where Portfolio-v0 has them


@kernel
def _observe_records(
    status: Records,
    records: Records,
    seen: Records,
    latest: Ints,
    uncounted: Ints,
    scales: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    """`latest[k]` is the member that `rows[k]` has just run, or −1."""
    for k, run in enumerate(rows):
        now, before = status[run], seen[run]
        used = now.used - uncounted[k]
        if latest[k] >= 0:
            record = records[run, latest[k]]
            record.spent += used - before.used
            record.idle += used - before.used
            if now.best < before.best:
                record.earlier_gain, record.gain = record.gain, before.best - now.best
                record.idle, before.finder = 0, latest[k]
        before.used, before.best = used, now.best
        for number in range(records.shape[1]):
            record, its = records[run, number], out[k, number * len(_RECORD_NAMES) :]
            its[0] = math.sqrt(record.spent / now.budget)
            its[1] = math.sqrt(record.idle / now.budget)
            its[2] = level(record.gain, scales[k]) if record.gain > 0 else 0.0
            its[3] = decades(record.gain / record.earlier_gain, -3.0, 3.0) if record.gain > 0 else 0
            its[4] = record.gain > 0 and number == before.finder


class PortfolioFeatures(FeatureSet):
    """The run, what each member reports, each member's record, and the last action."""

    def __init__(self, engine: Engine, actions: PortfolioActions) -> None:
        self._status, self._actions, members = engine.board.status, actions, actions.members
        self._run = RunFeatures(engine.board)
        groups = [
            RunFeatures.names,
            *(member.feature_names for member in members),
            [member.prefix + name for member in members for name in _RECORD_NAMES],
            [f"last:{name}" for name in actions.names],
        ]
        self._widths = [len(group) for group in groups]
        names = [name for group in groups for name in group]
        places = [2 if name.startswith("last:") else name in _AFTER_RECORDS for name in names]
        self._order = np.argsort(places, kind="stable")
        self.names = tuple(names[k] for k in self._order)
        self._records = np.zeros((len(engine.used), len(members)), _RECORD)
        self._seen = np.zeros(len(engine.used), _SEEN)

    def reset(self, rows: Ints) -> None:
        self._run.reset(rows)
        self._records[rows] = 0

    def observe(self, rows: Ints) -> Floats:
        actions, groups = self._actions, [np.zeros((len(rows), width)) for width in self._widths]
        run, *reports, records, last = groups
        scales = self._run.observe(rows, run)
        for member, columns in zip(actions.members, reports, strict=True):
            member.observe(rows, scales, columns)
        taken, uncounted = actions.latest[rows], actions.uncounted(rows)
        latest = np.where(taken < 0, -1, actions.member_of_action[taken])
        _observe_records(
            self._status, self._records, self._seen, latest, uncounted, scales, rows, records
        )
        last[:] = taken[:, None] == np.arange(len(actions.names))
        return np.hstack(groups)[:, self._order]
