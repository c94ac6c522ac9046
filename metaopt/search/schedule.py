"""Decides what a search hands out, batch after batch.

A batch holds the method's points, any check for noise, and fillers if it has a fixed size. The
method starts again from the best points when the box has to grow, or when the default turns to
another. Nothing here depends on time, so the same values lead to the same batches.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from metaopt.engine.engine import Engine
from metaopt.kernels.arrays import Floats
from metaopt.objectives.constraints import Constraints
from metaopt.search.choice import Choice
from metaopt.search.fillers import Fillers
from metaopt.search.noise import NoiseWatch, winner
from metaopt.search.result import BestSoFar
from metaopt.search.search import Evaluations, Search
from metaopt.search.space import Space
from metaopt.search.stage import Generation, PointJob, posed
from metaopt.solvers.lookup import with_policy
from metaopt.solvers.method import Baseline, Method, Run

_MOST_KNOWN = 2_000  # the earlier points that may join a method's starting points


class Request(NamedTuple):
    points: Floats  # none, if the budget has no more for now
    checked: Floats
    method: str


class Reply(NamedTuple):
    """Comes when the next batch is wanted."""

    rows: Iterable[int]  # whose values have arrived, numbered as all points were handed out
    told: Evaluations
    size: int | None  # of the next batch; None for as many as the method wants


Exchange = Callable[[Request], Reply]


class Interruption(BaseException):
    """Unwinds a run. Not an `Exception`, so that no handler in a user's part can catch it."""


class _StageOver(Interruption):
    pass


class Schedule:
    """`before` is what an earlier schedule had evaluated, out of the `handed_out` points so far.

    `best` must hold just those, and each reply's values must be in it when the reply comes.
    """

    def __init__(
        self,
        search: Search,
        choice: Choice,
        limits: Constraints,
        best: BestSoFar,
        before: Evaluations | None = None,
        handed_out: int = 0,
        checks_from: int = 0,
    ) -> None:
        self._search, self._choice, self._limits, self._best = search, choice, limits, best
        self._count, self._checks_from = handed_out, checks_from
        self._known = search.earlier  # until the first stage has begun from them
        if before:
            searched = before.take(np.isnan(before.checked))
            self._known = Evaluations.joined([search.earlier, searched])
        self._watch, self._noisy_method = NoiseWatch(search, best), list[Method]()
        self._waiting: dict[int, tuple[PointJob, int]] = {}
        self._space = Space(search, search.x0 if best.best is None else best.best.points[0])
        self._engine: Engine | None = None
        self._name = choice.first.name

    def run(self, exchange: Exchange, size: int | None) -> None:
        """Goes on until `exchange` raises. `size` is that of the first batch."""
        self._exchange, self._size, search = exchange, size, self._search
        if search.free_dim == 0 and self._count == 0:
            self._complete_alone(PointJob(search.bounds[None, :, 0].copy(), len(search.slack)))
        while self._count < self._end_of_search:
            with contextlib.suppress(_StageOver):
                self._run_stage()
        if self._best.noise and self._count < search.limit:
            self._close()
        while True:
            self._hand_out([])

    @property
    def _end_of_search(self) -> int:
        return self._search.limit - (self._watch.reserve if self._best.noise else 0)

    def _stage(self) -> tuple[Method, int]:
        """The method whose turn it is, and the count at which that ends."""
        search, watch, plan = self._search, self._watch, self._choice.plan
        if self._choice.turns_for_noise and self._best.noise and watch.is_measured:
            # Under weak noise, the usual method gets nearer first.
            is_late = search.budget // 2 <= self._count <= search.budget - 100 * search.free_dim
            if not self._noisy_method and (watch.is_strong or is_late):
                method = self._choice.for_noise(is_near=not watch.is_strong)
                self._noisy_method.append(with_policy(method, self._choice.policy))
            plan = [(each, 1.0) for each in self._noisy_method] or plan
        ends = (
            (method, min(math.ceil(share * search.budget), self._end_of_search))
            for method, share in plan
        )
        return next((each for each in ends if each[1] > self._count), (plan[-1][0], self._count))

    def _run_stage(self) -> None:
        search, space, best = self._search, self._space, self._best
        (method, self._end), seed = self._stage(), search.seed + self._count
        self._name, self._fillers = method.name, Fillers(search, space, seed)
        known = self._known if len(self._known.values) or best.best is None else best.best
        self._known = self._known.take(slice(0))
        known = known.take(space.holds(known.points))
        known = known.take(np.argsort(known.ranks, kind="stable")[:_MOST_KNOWN])
        x0 = search.x0 if self._count == 0 else None
        if x0 is None and best.best is None and self._choice.starts_in_the_middle:
            x0 = space.from_unit(np.zeros((1, space.dim)))[0]
        if x0 is not None and (search.earlier.points == x0).all(axis=1).any():
            x0 = None
        starting, began_at = [True], self._count - min(len(known.values), 1)

        def answer(engine: Engine) -> Generation:
            self._engine, job = engine, Generation(space, engine)
            if starting:
                starting.clear()
                has_place = x0 is not None and bool(space.holds(x0[None])[0])
                spare = has_place and len(job.points) > 1
                job.begin_with(known, spare, apart=not isinstance(method, Baseline))
                if x0 is not None and has_place and job.missing:
                    job.replace(job.sent, x0[None])
                elif x0 is not None:
                    self._complete(PointJob(x0[None].copy(), len(search.slack)))
            self._complete(job)
            if best.noise:
                engine.board.status["is_noisy"], (due, self._end) = True, self._stage()
                if due is not method:
                    raise _StageOver
            self._grow_space()
            self._share_with(engine, job, began_at)
            return job

        budget = self._end - self._count + len(known.values)
        method.run([Run(posed(space, search.traits, answer), seed)], budget)

    def _grow_space(self) -> None:
        space, best, count = self._space, self._best.best, self._best.count
        if space.is_open and best and (wider := space.enlarged(best.points[0], count)):
            self._space, self._engine = wider, None
            raise _StageOver

    def _share_with(self, engine: Engine, job: PointJob, began_at: int) -> None:
        """The method shares its budget and its best point with the checks and the fillers."""
        status, best, left = engine.board.status[0], self._best, max(self._end - self._count, 0)
        used = int(status["used"]) + len(job.points)
        if self._size:  # it plans on the share of the batches that it has had
            left = math.ceil(left * min(1.0, used / max(self._count - began_at, 1)))
        if status["budget"] - used != left:
            engine.leave(0, left)
        is_found_elsewhere = self._size and best.rank < status["best"]
        if is_found_elsewhere and best.best and not (job.points == best.best.points).all(1).any():
            engine.note_outside(0, self._space.to_unit(best.best.points)[0], best.rank)

    def _estimate(self) -> Floats | None:
        estimates = self._engine.estimates if self._engine else None
        if not self._best.noise or estimates is None or math.isnan(estimates[0, 0]):
            return None
        point = self._space.from_unit(estimates[:1, : self._space.dim])
        return self._watch.made_feasible(point[0], self._limits)

    def _close(self) -> None:
        """A race between the candidates, and then fresh values of the winner."""
        search, left = self._search, self._search.limit - self._count
        candidates = self._watch.candidates(self._space, self._estimate(), self._limits)
        best, size = candidates[-1], search.batch_size or 1
        entries = left // 2 // size * size or left // 2
        if (rounds := entries // len(candidates)) >= 2 and len(candidates) > 1:
            race = PointJob(candidates[np.arange(entries) % len(candidates)], len(search.slack))
            self._complete_alone(race)
            best = candidates[winner(race.values[: rounds * len(candidates)].reshape(rounds, -1))]
        repeats = np.tile(best, (search.limit - self._count, 1))
        self._complete_alone(PointJob(repeats, len(search.slack), math.inf))

    def _complete(self, job: PointJob) -> None:
        """Hand out batches, with checks and fillers, until the job has all its values."""
        while job.missing:
            # A batch of a fixed size may reach into the next stage.
            end = self._end_of_search if self._size else self._end
            room, wanted = end - self._count, len(job.points) - job.sent
            if room <= 0 and (wanted or end < self._search.limit):
                raise _StageOver
            jobs, size, check = [job], self._size or 0, None
            if self._count >= self._checks_from:
                check = self._watch.check(self._count + (size or wanted), size, self._estimate)
                if not size and room == self._search.limit and self._watch.needs_last_place:
                    room -= 1
            if check and not size and self._best.awaits_check:
                jobs, wanted = [check], len(check.points) - check.sent
            elif check:
                jobs = [check, job] if size or wanted >= room else [job, check]
                wanted += len(check.points) - check.sent
            fillers = self._fillers.jobs(self._best, size) if size else ()
            self._hand_out(itertools.chain(jobs, fillers), min(size or wanted, room))

    def _complete_alone(self, job: PointJob) -> None:
        while job.missing:
            self._hand_out([job], self._size or len(job.points))

    def _hand_out(self, jobs: Iterable[PointJob], size: int = 0) -> None:
        first, parts = self._count, []
        for job in jobs if size > 0 else ():
            if count := min(len(job.points) - job.sent, first + size - self._count):
                parts.append((job, job.sent, count))
                job.sent, self._count = job.sent + count, self._count + count
            if self._count == first + size:
                break
        rows, told, self._size = self._exchange(self._request(parts))
        if len(told.values):
            self._watch.note(told)
        if len(parts) == 1 and rows == range(first, self._count):  # the usual case, done quickly
            job, start, count = parts[0]
            return _enter(job, slice(start, start + count), told)
        for job, start, count in parts:
            self._waiting |= {first + k: (job, start + k) for k in range(count)}
            first += count
        for k, row in enumerate(rows):
            if row in self._waiting:  # or it was an earlier schedule's
                job, place = self._waiting.pop(row)
                _enter(job, slice(place, place + 1), told.take(slice(k, k + 1)))

    def _request(self, parts: list[tuple[PointJob, int, int]]) -> Request:
        points = [job.points[start : start + count] for job, start, count in parts]
        checked = [np.full(count, job.checked) for job, _, count in parts]
        if len(parts) == 1:
            return Request(points[0], checked[0], self._name)
        none = self._search.earlier.take(slice(0))
        return Request(
            np.concatenate([none.points, *points]),
            np.concatenate([none.checked, *checked]),
            self._name,
        )


def _enter(job: PointJob, rows: slice, told: Evaluations) -> None:
    job.values[rows], job.missing = told.values, job.missing - len(told.values)
    if told.constraints.size:
        job.constraints[rows] = told.constraints
    # A replay gives the stored points, or differences in rounding would build up.
    if isinstance(job, Generation) and told.points.tobytes() != job.points[rows].tobytes():
        job.replace(rows.start, told.points)
