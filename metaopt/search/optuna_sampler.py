"""`AskTell` as a sampler for Optuna."""

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import checked_budget
from metaopt.kernels.arrays import Floats
from metaopt.search.ask_tell import AskTell
from metaopt.search.choice import AUTO
from metaopt.search.search import Seed
from metaopt.solvers.lookup import MethodLike

try:
    import optuna
    from optuna.samplers import BaseSampler
except ImportError:
    if not TYPE_CHECKING:  # so that the name can be imported without Optuna
        optuna, BaseSampler = None, object

Distributions = dict[str, Any]


class _Axis:
    """A distribution as a coordinate: its logarithm, the number of its step, or itself."""

    def __init__(self, distribution: Any) -> None:
        self._of = distribution
        self.is_whole = distribution.step is not None and not distribution.log
        self.bounds = self.coordinate(distribution.low), self.coordinate(distribution.high)

    def coordinate(self, value: float) -> float:
        if self.is_whole:
            return round((value - self._of.low) / self._of.step)
        return math.log(value) if self._of.log else value

    def value(self, x: float) -> float:
        of = self._of
        value = of.low + x * of.step if self.is_whole else math.exp(x) if of.log else x
        value = min(max(float(value), of.low), of.high)
        return round(value) if isinstance(of.low, int) else value


class OptunaSampler(BaseSampler):
    """Searches the floats and integers that all finished trials share. Others are drawn at random.

    `budget` is the number of trials that the method plans for. Beyond it, when the parameters
    change, or after an enqueued trial, a new search starts from all finished trials.
    """

    def __init__(self, budget: int = 1_000, *, method: MethodLike = AUTO, seed: Seed = 0) -> None:
        if optuna is None:
            raise ImportError("OptunaSampler needs Optuna, which the extra `optuna` installs")
        self._budget, self._method = checked_budget(budget), method
        AskTell([(0, 1)], method=method, seed=seed)  # refuses a bad one now
        self._rng, self._lock = np.random.default_rng(seed), threading.Lock()
        self._random = optuna.samplers.RandomSampler(int(self._rng.integers(2**31)))
        self._turn_to(None)

    def _turn_to(self, study_name: str | None) -> None:
        self._study_name, self._shared = study_name, optuna.search_space.IntersectionSearchSpace()
        self._search: AskTell | None = None
        self._space: Distributions = {}
        self._running: dict[int, tuple[AskTell, Floats, dict[str, float]]] = {}

    def before_trial(self, study: Any, trial: Any) -> None:
        with self._lock:
            if study.study_name != self._study_name or trial.number == 0:
                self._turn_to(study.study_name)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def infer_relative_search_space(self, study: Any, trial: Any) -> Distributions:
        if len(study.directions) > 1:
            raise InputError("OptunaSampler takes a study with one objective")
        with self._lock:
            shared = self._shared.calculate(study)
        return {
            name: each
            for name, each in shared.items()
            if hasattr(each, "log") and not each.single()
        }

    def sample_relative(
        self, study: Any, trial: Any, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        axes = {name: _Axis(each) for name, each in search_space.items()}
        with self._lock:
            if not self._search or self._search.done or search_space != self._space:
                self._search, self._space = self._begin(study, trial, axes), search_space
            if not len(points := self._search.ask(1)):
                return {}  # the last of its budget is being evaluated
            params = {name: axes[name].value(x) for name, x in zip(axes, points[0], strict=True)}
            self._running[trial.number] = self._search, points[0], params
        return params

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        with self._lock:
            return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Any, trial: Any, state: Any, values: Sequence[float] | None
    ) -> None:
        with self._lock:
            if study.study_name != self._study_name:
                return
            is_complete = state == optuna.trial.TrialState.COMPLETE
            if entry := self._running.pop(trial.number, None):
                search, point, params = entry
                is_ours = all(trial.params.get(name, x) == x for name, x in params.items())
                value = values[0] if values and is_complete and is_ours else math.nan
                search.tell(point, _lower_is_better(study, value))
            if is_complete and "fixed_params" in trial.system_attrs:
                self._search = None  # the next one starts from the enqueued trial too

    def _begin(self, study: Any, trial: Any, axes: dict[str, _Axis]) -> AskTell:
        points, values = [], []
        lower, upper = np.transpose(bounds := [axis.bounds for axis in axes.values()])
        for each in study.get_trials(False, [optuna.trial.TrialState.COMPLETE]):
            point = [
                axis.coordinate(each.params[name]) if name in each.params else math.nan
                for name, axis in axes.items()
            ]
            if ((lower <= point) & (point <= upper)).all():  # an enqueued trial may lie outside
                points.append(point)
                values.append(_lower_is_better(study, each.value))
        left = self._budget - trial.number
        return AskTell(
            bounds,
            budget=left if left > 0 else max(self._budget, trial.number),
            method=self._method,
            seed=self._rng,
            integrality=[axis.is_whole for axis in axes.values()],
            evaluated=(points, values),
        )


def _lower_is_better(study: Any, value: float) -> float:
    """Never −inf, which would end the search while the study goes on."""
    is_maximised = study.direction == optuna.study.StudyDirection.MAXIMIZE
    return max(-value if is_maximised else value, -1e300)
