"""`configure`: tunes a baseline's parameters, so that it is as well prepared as an agent.

Random settings give a start, from which `minimize` searches. All of them make the same runs on
training instances. The best then race on fresh ones, so that luck does not pick the winner.
Validation instances only decide between that winner and the defaults.
"""

import dataclasses
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metaopt.envs.episodes import Budgets
from metaopt.inputs.errors import InputError, brief, fold, true_or_false, unknown, whole_number
from metaopt.inputs.limits import MAX_SEED, MAX_TRIALS
from metaopt.inputs.text_files import PathLike
from metaopt.kernels.arrays import Floats
from metaopt.objectives.parsing import ProblemsLike, read_set_strictly
from metaopt.objectives.problem_set import TRAINING_INSTANCES, VALIDATION_INSTANCES, ProblemSet
from metaopt.optimizers.base import OptimizerParams
from metaopt.optimizers.catalogue import OPTIMIZERS, names_optimizer, parse_optimizer, spell
from metaopt.results.aligned import AlignedResults
from metaopt.results.verdict import Finding, versus
from metaopt.search.minimize import minimize
from metaopt.solvers.lookup import BUILT_IN, find_method, method_kind
from metaopt.solvers.method import Baseline
from metaopt.solvers.run_list import RunList
from metaopt.training.tuning.space import Range, SearchSpace, Values, read_ranges
from metaopt.training.validation import Validation
from metaopt.workers.local import ProgressBar, one_thread
from metaopt.workers.pool import Workers

DEFAULT_TRIALS = 300
_RUNS, _VALIDATION_RUNS = 48, 240  # of one setting, unless there are more functions
_SHARE_AT_RANDOM, _BROOD, _SIGMA = 0.25, 12, 0.2
_FINALISTS = 8  # each round of their race halves them, and doubles their runs
_REACH = 30  # times up and down from its default, for a parameter that spans many decades
_DIGITS = 3
_SPACING = 1_000  # between the instances of two rounds


@dataclass(frozen=True)
class Configuration:
    """`method` is the text to use as a method: the winner, unless the defaults did better."""

    method: str
    parameters: dict[str, Any]  # all of `method`'s
    winner: str
    trials: int
    score: float  # the winner's, on validation runs
    default_score: float
    finding: Finding  # the winner against the defaults, on those runs
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [
            f"The best of {self.trials:,} settings on training instances scores {self.score:.2f} "
            f"on validation instances, and the defaults score {self.default_score:.2f}.",
            f"It is {self.finding.against('the defaults')}.",
            *self.notes,
        ]
        return "\n".join([*lines, self.method])


@one_thread()
def configure(
    method: str,
    problems: ProblemsLike,
    budget: int,
    *,
    trials: int = DEFAULT_TRIALS,
    space: str | Mapping[str, Any] | None = None,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    cec_data: PathLike | None = None,
    progress: bool = True,
) -> Configuration:
    """Tune a baseline for runs of `budget` evaluations on the functions of `problems`.

    Whatever instances the set names, `trials` settings run on training instances, and the winner
    is checked on validation instances. Parameters given with `method`, as in "de:cr=0.9", stay as
    they are. `space` names the ones to tune and their ranges, as for `tune`.
    """
    processes, progress = Workers(workers, ray), true_or_false("progress", progress)
    runs = RunList(read_set_strictly(problems, cec_data), budget)
    trials, seed = checked_trials(trials), whole_number("seed", seed, 0, MAX_SEED)
    default, search_space = tuning_space(method, runs.problems, runs.budget, space)
    processes.fit(runs, trials * _RUNS * runs.budget)
    total = trials + _FINALISTS * int(math.log2(_FINALISTS))
    with processes, ProgressBar(total=total, unit="trial", disable=not progress) as bar:
        search = _ParameterSearch(default, search_space, runs, processes, bar)
        winner = search.race(search.finalists(trials, seed))
        pair = [replace(winner, name="winner"), replace(default, name="default")]
        (results,) = search.runs_on(VALIDATION_INSTANCES, _VALIDATION_RUNS).results(pair)
    aligned = AlignedResults.of(results)
    finding, notes = versus(aligned, "winner", "default"), []
    if not all(group.suite.has_instances for group in runs.problems.groups):
        notes.append("Some problems have no other instances, so only their runs' seeds were new.")
    if finding.gain <= 0:
        notes.append("So the defaults stay.")
    chosen = winner if finding.gain > 0 else default
    scores = aligned.score("winner"), aligned.score("default")
    text = _text(default, chosen.params)
    return Configuration(text, chosen.parameters, winner.name, trials, *scores, finding, (*notes,))


def checked_trials(trials: object) -> int:
    return whole_number("trials", trials, 1, MAX_TRIALS)


def tuning_space(
    method: Any, problems: ProblemSet, budget: int, space: Any = None
) -> tuple[Baseline, SearchSpace]:
    """The method as it is given, and what may change in it. Refuses what cannot be tuned."""
    if not names_optimizer(method):
        if method_kind(method) == BUILT_IN or not isinstance(method, str) or ":" in method:
            raise InputError(f"only a built-in baseline can be configured, not {brief(method)}")
        raise unknown("baseline", method, OPTIMIZERS)
    default: Any = find_method(method)
    RunList(problems.for_validation(1), budget).check([default])
    fixed = {pair.partition("=")[0] for pair in default.name.partition(":")[2].split(",")}
    free = [field for field in dataclasses.fields(default.params) if field.name not in fixed]
    if space is not None:
        ranges = read_ranges(space, type(default.params))
        for name in sorted(fixed & ranges.keys()):
            raise InputError(f"{name} is fixed in {default.name}, and so cannot be in the space")
    elif not (ranges := {each.name: _range(each, problems.dims[-1], budget) for each in free}):
        raise InputError(f"{default.name} has no parameters{' left' * bool(fixed - {''})} to tune")
    return default, SearchSpace(ranges, default.params)


def _range(field: dataclasses.Field[Any], dim: int, budget: int) -> Range:
    """The allowed values, less those too far from the default to be of use."""
    default: Any = field.default
    rules = field.metadata
    low, high = rules["low"], rules["high"]
    if rules["choices"]:
        return Range("list", rules["choices"])
    if int in (field.type, *typing.get_args(field.type)):
        high = min(high, max(8 * (default or 0), 40 * dim), max(budget // 4, 2 * low + 1))
        return Range("log" if low else "integer", (low, high), is_whole=True)
    if low and high / low > _REACH**2:
        return Range("log", (max(low, default / _REACH), min(high, default * _REACH)))
    return Range("linear", (low, high))


def _text(default: Baseline, params: OptimizerParams) -> str:
    return spell(fold(default.name.partition(":")[0]), dataclasses.asdict(params))


class _ParameterSearch:
    """A setting is a point of the unit cube, which the space turns into parameters."""

    def __init__(
        self,
        default: Baseline,
        space: SearchSpace,
        runs: RunList,
        workers: Workers,
        bar: ProgressBar,
    ) -> None:
        self._default, self._space, self._runs = default, space, runs
        self._workers, self._bar = workers, bar
        self._training = self.runs_on(TRAINING_INSTANCES, _RUNS)
        self._scores: dict[str, float] = {}  # of the settings so far, by their text
        self._fault = InputError("")  # why the latest impossible setting is so

    def runs_on(self, instances: range, size: int) -> Validation:
        problems, budgets = self._runs.problems, Budgets(self._runs.budget, None)
        return Validation(problems, budgets, size, [self._default], self._workers, instances)

    def finalists(self, trials: int, seed: int) -> list[str]:
        """The best settings, and the mean of the best, which cancels their luck."""
        width, seen = len(self._space.ranges), list[tuple[float, list[float]]]()

        def scores(points: Floats) -> Floats:
            seen.extend(zip(values := self._try(points), points.tolist(), strict=True))
            return np.array(values)

        count = math.ceil(_SHARE_AT_RANDOM * trials)
        design = np.random.default_rng(seed).random((count, width))
        for start in range(0, count, _BROOD):
            scores(design[start : start + _BROOD])
        if trials > count:
            minimize(
                scores, [(0, 1)] * width, budget=trials - count, seed=seed, x0=min(seen)[1],
                method=f"ipop-cma-es:population={_BROOD},sigma={_SIGMA}", vectorized=True,
                progress=False,
            )  # fmt: skip
        if not (best := [point for score, point in sorted(seen) if score < math.inf]):
            raise InputError(f"none of the settings that were tried is possible: {self._fault}")
        centres = [np.mean(best[:size], axis=0) for size in (_BROOD // 2, 2 * _BROOD)]
        return [*filter(None, dict.fromkeys(map(self._setting, [*centres, *best])))][:_FINALISTS]

    def race(self, left: Sequence[str]) -> Baseline:
        """Successive halving, on training instances that the search has not seen."""
        totals, size = dict.fromkeys(left, 0.0), _RUNS
        for number in range(1, int(math.log2(_FINALISTS)) + 1):
            if len(left) > 1:
                fresh = self.runs_on(TRAINING_INSTANCES[number * _SPACING :], size)
                for text, score in zip(left, self._score(left, fresh), strict=True):
                    totals[text] += size * score
            left, size = sorted(left, key=totals.__getitem__)[: (len(left) + 1) // 2], 2 * size
            self._bar.update(_FINALISTS)
        return Baseline(*parse_optimizer(left[0]))

    def _try(self, points: Floats) -> list[float]:
        texts = [*map(self._setting, points)]
        if new := [text for text in dict.fromkeys(texts) if text and text not in self._scores]:
            self._scores.update(zip(new, self._score(new, self._training), strict=True))
        self._bar.update(len(points))
        return [self._scores.get(text, math.inf) for text in texts]

    def _score(self, texts: Sequence[str], runs: Validation) -> list[float]:
        methods = [Baseline(*parse_optimizer(text)) for text in texts]
        return [runs.figures(each)["score"] for each in runs.run_all(methods)]

    def _setting(self, point: Any) -> str:
        """As a method's text, or empty if the optimizer refuses it."""
        values: Values = {
            name: float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
            for name, value in self._space.from_unit(point).items()
        }
        first = values.get("population", getattr(self._default.params, "population", None))
        if first and "final_population" in values:  # a population may shrink, and never grows
            values["final_population"] = min(values["final_population"], first)
        try:
            return _text(self._default, replace(self._default.params, **values))
        except InputError as error:
            self._fault = error
            return ""
