"""Local cores and Ray behind one interface, which hands out jobs to whoever is free."""

import contextlib
import functools
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from metaopt.inputs.errors import InputError, fold
from metaopt.inputs.limits import EVERY_CORE, checked_workers, require_memory
from metaopt.workers.cluster import RayWorker, connected
from metaopt.workers.local import TorchDefaults, usable_cores
from metaopt.workers.process import LocalWorker
from metaopt.workers.worker import CannotShip, Worker, WorkerLost, answer, holds_users_code, pack

MOST_LOSSES = 3

Job = TypeVar("Job")
Result = TypeVar("Result")
_Hire = Callable[[int], Worker]  # gives the worker of that number, and after its loss a new one

_WORKER_BYTES = 10**8  # Python with NumPy and Numba
# About as many as a core makes while a worker starts.
_EVALUATIONS_WORTH_A_WORKER = 10_000_000


@dataclass(frozen=True)
class Failure:
    """What a job raised, or `WorkerLost` if it outlived no worker that tried it."""

    error: BaseException


class Workers:
    """`count` processes, the caller's included; or with `ray`, that many actors beside it.

    `count` defaults to the usable cores, or the cluster's CPUs, and −1 insists on them all. `ray`
    is "local" or an address, where `gpu_jobs` is the number of jobs that each need some of a GPU.
    Use it in a `with` statement. Local processes start when needed.
    """

    def __init__(self, count: int | None = None, ray: str | None = None, gpu_jobs: int = 0) -> None:
        if count is not None:
            count = checked_workers(count)
        self.asked_here = None if ray else count  # as it was given, for a resumed run
        if count == EVERY_CORE:
            count = None if ray else usable_cores()
        if ray is not None:
            if not isinstance(ray, str):
                raise InputError(f"ray must be local or a cluster's address, not {ray!r}")
            ray = fold(ray) if fold(ray) in ("local", "auto") else ray.strip()
        self.ray, self._asked, self._gpu_jobs, self._gpus = ray, count, gpu_jobs, 0.0
        self.count = count or usable_cores()
        if ray is None and count:
            require_memory({f"{count:,} workers": count * _WORKER_BYTES})
        self._hired: dict[int, Worker] = {}
        self._may_rest = ray is None
        self._packed: tuple[object, bytes] = None, b""
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self.ray is not None:
            self.count, self._gpus = self._cleanup.enter_context(
                connected(self.ray, self._asked, self._gpu_jobs)
            )
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._cleanup:
            while self._hired:
                worker = self._hired.popitem()[1]
                if isinstance(worker, LocalWorker) and self._may_rest and kind is None:
                    worker.rest()
                else:
                    worker.stop()

    @property
    def caller_works(self) -> bool:
        return self.ray is None

    def fit(self, work: object, evaluations: float) -> None:
        """Lower a default count to what the work is worth.

        A user's code is copied to other processes only on request: it may count or log its calls,
        or hold a device or a licence.
        """
        if self._asked is None and self.ray is None:
            worth = int(evaluations // _EVALUATIONS_WORTH_A_WORKER)
            self.count = max(1, min(self.count, worth))
            if self.count > 1 and holds_users_code(work):
                self.count = 1

    def map(
        self,
        work: Callable[[Job], Result],
        jobs: Iterable[Job],
        prepare: Callable[[], None] | None = None,
    ) -> Generator[Result, None, None]:
        """The results, in the order of the jobs. A lost worker's job is run again.

        Each worker gets one copy of `work`, however often the same object is passed, and calls
        `prepare` before its first job. The first exception ends all jobs and is raised here.
        """
        jobs = list(jobs)
        helpers = min(self.count, len(jobs)) - self.caller_works
        if helpers <= 0 or not (maker := self._maker(work, prepare, self.caller_works)):
            yield from map(work, jobs)
            return
        with _Dispatch(jobs, maker, self.worker, helpers, stops_at_failure=True) as dispatch:
            yield from dispatch.results(work if self.caller_works else None)
        if dispatch.faults:
            warnings.warn(f"some workers took no part: {dispatch.faults[0]}", stacklevel=2)

    def attempt(
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result | Failure]:
        """As `map`, but no job runs in the caller, and one that fails gives a `Failure`."""
        jobs = list(jobs)
        maker, helpers = self._maker(work, None, False), min(self.count, len(jobs))
        with _Dispatch(jobs, maker, self.worker, helpers, stops_at_failure=False) as dispatch:
            yield from dispatch.results(None)

    def pack(self, maker: Callable[[], Any], may_stay: bool) -> bytes:
        """For `Worker.hold`. If it cannot travel but `may_stay`, nothing: the caller goes alone."""
        if holds_users_code(maker):
            self._may_rest = False  # a worker that has imported it would not see later edits
            maker = functools.partial(_under, TorchDefaults.present(), maker)
        try:
            return pack(maker)
        except CannotShip as error:
            if not may_stay:
                raise
            warnings.warn(f"{error}, so it runs in this process alone", stacklevel=3)
            self.count = 1
            return b""

    def worker(self, number: int) -> Worker:
        """The worker with this number, started or replaced if need be."""
        if (found := self._hired.get(number)) and found.is_lost:
            found.stop()
        if not found or found.is_lost:
            self._hired[number] = LocalWorker.hire() if self.ray is None else RayWorker(self._gpus)
        return self._hired[number]

    def _maker(self, work: Any, prepare: Any, may_stay: bool) -> bytes:
        if self._packed[0] is not work or not self._packed[1]:
            self._packed = work, self.pack(functools.partial(_prepared, work, prepare), may_stay)
        return self._packed[1]


def _prepared(work: Callable[[Job], Result], prepare: Callable[[], None] | None) -> Any:
    if prepare:
        prepare()
    return work


def _under(defaults: TorchDefaults, maker: Callable[[], Any]) -> Any:
    defaults.install()
    return maker()


class _Dispatch:
    """Hands out one list of jobs, and gives the results back in order.

    A thread feeds each worker. One that is still starting holds no job, so it delays none.
    """

    def __init__(
        self, jobs: Sequence[Any], maker: bytes, hire: _Hire, helpers: int, stops_at_failure: bool
    ) -> None:
        self.faults: list[BaseException] = []  # why workers could not take part
        self._jobs, self._maker, self._stops_at_failure = jobs, maker, stops_at_failure
        self._waiting, self._losses = deque(range(len(jobs))), Counter[int]()
        self._done: dict[int, Any] = {}
        self._busy: set[Worker] = set()
        self._feeders = [
            threading.Thread(target=self._feed, args=[hire, number], daemon=True)
            for number in range(helpers)
        ]
        self._failure: Failure | None = None
        self._is_over = False
        self._changed = threading.Condition()

    def __enter__(self) -> Self:
        for feeder in self._feeders:
            feeder.start()
        return self

    def results(self, work: Callable[[Any], Any] | None) -> Iterator[Any]:
        """Given `work`, the caller takes jobs too."""
        for number in range(len(self._jobs)):
            while (taken := self._wait_for(number, work is not None)) is not None:
                assert work
                self._done[taken] = work(self._jobs[taken])
            yield self._done.pop(number)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_over, busy = True, list(self._busy)
            self._changed.notify_all()
        for worker in busy:
            worker.stop()
        for feeder in self._feeders:
            feeder.join()

    def _wait_for(self, number: int, takes_jobs: bool) -> int | None:
        """None once that job is done; before that, a job for the caller."""
        with self._changed:
            while self._failure is None:
                if number in self._done:
                    return None
                if takes_jobs and self._waiting:
                    return self._waiting.popleft()
                if len(self.faults) == len(self._feeders):
                    raise self.faults[0]
                self._changed.wait()
        raise self._failure.error

    def _wake(self, _: object = None) -> None:
        with self._changed:
            self._changed.notify_all()

    def _feed(self, hire: _Hire, number: int) -> None:
        false_starts = 0
        while not self._is_over:
            try:
                self._keep_busy(hire(number))
                false_starts = 0
            except BaseException as error:
                false_starts += 1
                if false_starts == MOST_LOSSES or not isinstance(error, WorkerLost):
                    self.faults.append(error)
                    return self._wake()

    def _keep_busy(self, worker: Worker) -> None:
        """Until the jobs are done or the worker is lost."""
        held = worker.hold("work", self._maker)
        held.add_done_callback(self._wake)
        with self._changed:
            self._changed.wait_for(lambda: self._is_over or held.done())
        if not self._is_over:
            answer(held)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_over or self._waiting)
                if self._is_over or worker.is_lost:
                    return
                number = self._waiting.popleft()
                self._busy.add(worker)
            try:
                result = answer(worker.call("work", self._jobs[number]))
            except BaseException as error:
                result = Failure(error)
            self._settle(worker, number, result)

    def _settle(self, worker: Worker, number: int, result: Any) -> None:
        with self._changed:
            self._busy.discard(worker)
            has_failed = isinstance(result, Failure)
            self._losses[number] += has_failed
            if has_failed and worker.is_lost and self._losses[number] < MOST_LOSSES:
                self._waiting.appendleft(number)
            elif has_failed and self._stops_at_failure:
                self._failure = self._failure or result
            else:
                self._done[number] = result
            self._changed.notify_all()
