"""`experiment`: trains a grid of variants, tests them beside baselines, and writes one report.

Its work is cut into *cells*: a training, a baseline's tuning, or one method's runs on one test set.
A cell is stored under a digest of its settings and a user's code. So a second call finds what is
done, however the file was rearranged, and never takes a cell whose settings or code have changed.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from metaopt.experiments.configure import configure
from metaopt.experiments.grid_file import Grid, GridTest, Variant, read_grid, usual_budget
from metaopt.experiments.plan import Plan
from metaopt.experiments.run import run_plan
from metaopt.files.fingerprints import Fingerprints, subject
from metaopt.files.folders import EXPERIMENT_FILE, check_output_folder, locked, slug
from metaopt.files.formats import check_shape, read_json, write_json
from metaopt.files.journal import Job, Journal, digest, is_unfinished, until_finished
from metaopt.inputs.errors import InputError, located, true_or_false
from metaopt.inputs.references import is_reference, resolve
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.objectives.parsing import read_set
from metaopt.objectives.problem_set import (
    DEFAULT_TEST_INSTANCES,
    TRAINING_INSTANCES,
    ProblemSet,
    describe_problems,
    spell_problems,
)
from metaopt.optimizers.catalogue import parse_optimizer
from metaopt.results.merging import load_results, renamed
from metaopt.results.results import RUNS_FILE, Results, read_results
from metaopt.solvers.arguments import problem_digests
from metaopt.solvers.fingerprints import method_fingerprints, problem_fingerprints
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import About, Method
from metaopt.training.logs import VALIDATION_FILE
from metaopt.training.start import train_or_go_on
from metaopt.workers.local import ProgressBar
from metaopt.workers.pool import Workers

FORMAT = 1
_KIND, _TUNING_KIND = "experiment", "tuned baseline"
_KEY_LENGTH = 10
_ENOUGH_WORK = 1e12  # evaluations, to be worth every core


class _Cell(NamedTuple):
    name: str  # for messages
    place: Path
    is_done: bool
    make: Callable[[Path], object]


class _Entrant(NamedTuple):
    """A method under the name that its cells have, and under the one that the report shows."""

    method: Method
    shown: str
    with_controls: bool = False


def experiment(
    file: PathLike,
    out: PathLike | Journal,
    *,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Path:
    """Run the experiment that the TOML `file` describes, and return the folder `out`.

    That is a new or empty folder, or one that holds an experiment. Only the trainings, tunings and
    tests that it lacks are made, so the same call also finishes an interrupted one. `workers` and
    `ray` share them out, and change no result.
    """
    path, progress = given_path("file", file), true_or_false("progress", progress)
    Workers(workers, ray)  # checks them
    is_resumed = isinstance(out, Journal)
    folder = out.folder if isinstance(out, Journal) else given_path("out", out)
    if (folder / EXPERIMENT_FILE).is_file():
        with read_json(folder / EXPERIMENT_FILE, _KIND, FORMAT):
            pass
    else:
        check_output_folder(folder)
    grid = read_grid(path, may_import=not is_resumed)
    with located(path):
        cells = _Cells(grid, folder.absolute())
    on_gpus = sum(each.config.run.device.startswith("cuda") for each in grid.variants)
    processes = Workers(workers, ray, on_gpus * len(grid.seeds))
    processes.fit([test.runs for test in grid.tests] + cells.training_sets, _ENOUGH_WORK)
    with processes, contextlib.nullcontext() if is_resumed else _begun(folder, path):
        _run("training", cells.preparations(), processes, cells, progress)
        entrants = cells.entrants()
        _run("testing", cells.tests(entrants), processes, cells, progress)
        from metaopt.reports.ablation import write_experiment  # matplotlib is slow to import

        results = {test.name: cells.results(test, entrants) for test in grid.tests}
        write_experiment(results, cells.rows(entrants), cells.tuned_rows(), folder)
    return folder


@contextlib.contextmanager
def _begun(folder: Path, file: Path) -> Iterator[None]:
    with locked(folder):
        write_json(folder / EXPERIMENT_FILE, _KIND, FORMAT, {})
        journal = Journal(folder, Job("experiment", {"file": os.fspath(file)}))
        journal.save()
        with until_finished(journal):
            yield


def _run(stage: str, every: Sequence[_Cell], workers: Workers, cells: "_Cells", bar: bool) -> None:
    due = [*{cell.place: cell for cell in every if not cell.is_done}.values()]
    work = functools.partial(_make, due, cells.folder, Path.cwd(), cells.code)
    done = len(every) - len(due)
    with ProgressBar(desc=stage, total=len(every), initial=done, unit="cell", disable=not bar) as b:
        for _ in workers.map(work, range(len(due))):
            b.update()


def _make(cells: Sequence[_Cell], folder: Path, directory: Path, code: object, number: int) -> None:
    """`code` only travels along, so that a worker which has imported it is not used again."""
    if not (folder / EXPERIMENT_FILE).is_file() or not directory.is_dir():
        raise InputError(f"a worker cannot see {folder} or {directory}; the nodes must share them")
    with contextlib.chdir(directory), located(cells[number].name):
        cells[number].make(cells[number].place)


def _tune(method: str, problems: ProblemSet, budget: int, trials: int, file: Path) -> None:
    found = configure(method, problems, budget, trials=trials, workers=1, progress=False)
    table = {"method": found.method, "score": found.score, "default_score": found.default_score}
    write_json(file, _TUNING_KIND, FORMAT, table)


def _test(entrant: _Entrant, test: GridTest, folder: Path) -> None:
    runs, controls = test.runs, entrant.with_controls
    plan = Plan([entrant.method], runs.problems, runs.budget, runs.repeats, 0, None, controls)
    run_plan(plan, Workers(1), None, progress=False, with_extra_runs=True).save(folder)


def _key(*parts: Any) -> str:
    return digest(parts)[:_KEY_LENGTH]


def _code(fingerprints: Fingerprints) -> list[dict[str, str]]:
    return [each.parts for each in fingerprints.values()]


def _set_key(text: str, problems: ProblemSet, open_instances: range) -> str:
    described = describe_problems(problems, open_instances)
    return _key(problem_digests(text, described), _code(problem_fingerprints(problems)))


class _Tuning(NamedTuple):
    shown: str
    baseline: str
    problems: ProblemSet
    budget: int
    file: Path


class _Cells:
    """Where each cell of a grid lies. The digests are taken before any of a user's code has run."""

    def __init__(self, grid: Grid, folder: Path) -> None:
        from metaopt.training.preflight import part_fingerprints, user_parts  # loads torch

        self._grid, self.folder = grid, folder
        self.training_sets: list[ProblemSet] = []
        self.code: list[object] = []
        self._stems: dict[str, str] = {}  # of each variant's folders
        self._tunings: dict[Path, _Tuning] = {}
        for variant in grid.variants:
            config, run = variant.config, variant.config.run
            self.training_sets.append(problems := read_set(str(run.problems), run.cec_data))
            self.code += map(resolve, filter(is_reference, user_parts(config).values()))
            set_key = _set_key(str(run.problems), problems, TRAINING_INSTANCES)
            unset = dict.fromkeys(("seed", "device", "problems", "cec_data"))
            key = _key(config.table() | unset, set_key, _code(part_fingerprints(config)))
            stem = f"{slug(0, config.agent.rpartition(':')[2])[3:]}-{key}"
            for other in (name for name, each in self._stems.items() if each == stem):
                raise InputError(f"{other} and {variant.name} are the same training")
            self._stems[variant.name] = stem
            self._add_tunings(problems, set_key, usual_budget(config))
        self._test_keys = {
            test.name: _key(
                _set_key(test.problems, test.runs.problems, DEFAULT_TEST_INSTANCES),
                test.runs.budget,
                test.runs.repeats,
            )
            for test in grid.tests
        }
        self._method_keys = {each.name: self._method_key(each) for each in grid.baselines}
        for variant in grid.variants:
            if not all(each.is_done for each in self._trainings(variant)):
                _try_out(variant)

    def _add_tunings(self, problems: ProblemSet, set_key: str, budget: int) -> None:
        """Baselines are tuned on each training set, as the agents are trained."""
        for baseline in self._grid.tuned:
            key = _key(baseline, set_key, budget, self._grid.trials)
            file = self.folder / "tuned" / f"{baseline.partition(':')[0]}-{key}.json"
            shown = f"{baseline}-tuned" if ":" not in baseline else f"{baseline} (tuned)"
            if any(each.baseline == baseline for each in self._tunings.values()):
                shown = f"{baseline} (tuned on {_spelt(problems)}, {budget:,})"
            self._tunings.setdefault(file, _Tuning(shown, baseline, problems, budget, file))

    @staticmethod
    def _method_key(method: Method) -> str:
        weights = getattr(method, "about", About()).training.get("weights")
        return _key(method.name, weights, _code(method_fingerprints([method])))

    def _trainings(self, variant: Variant) -> Iterator[_Cell]:
        for seed in self._grid.seeds:
            place = self.folder / "trainings" / f"{self._stems[variant.name]}-seed{seed}"
            run = replace(variant.config.run, seed=seed)
            config = replace(variant.config, run=run)
            is_done = (place / VALIDATION_FILE).is_file() and not is_unfinished(place)
            make = functools.partial(train_or_go_on, config)
            yield _Cell(f"{variant.name}, seed {seed}", place, is_done, make)

    def preparations(self) -> list[_Cell]:
        cells = []
        for shown, baseline, problems, budget, file in self._tunings.values():
            make = functools.partial(_tune, baseline, problems, budget, self._grid.trials)
            cells.append(_Cell(shown, file, file.is_file(), make))
        return cells + [cell for each in self._grid.variants for cell in self._trainings(each)]

    def entrants(self) -> list[_Entrant]:
        """The controls go with the base's first seed."""
        grid, found = self._grid, list[_Entrant]()
        for variant in grid.variants:
            for seed, cell in zip(grid.seeds, self._trainings(variant), strict=True):
                shown = variant.name + f"-seed{seed}" * (len(grid.seeds) > 1)
                found.append(
                    _Entrant(find_method(cell.place), shown, grid.has_controls and not found)
                )
        found += [_Entrant(each, each.name) for each in grid.baselines]
        for tuning in self._tunings.values():
            found.append(_Entrant(find_method(_read_tuning(tuning.file)["method"]), tuning.shown))
        return found

    def _place(self, entrant: _Entrant, test: GridTest) -> Path:
        method = entrant.method
        if method.name not in self._method_keys:  # its name has its code's digest, or it has none
            weights = getattr(method, "about", About()).training.get("weights")
            self._method_keys[method.name] = _key(method.name, weights)
        key = _key(
            self._method_keys[method.name], self._test_keys[test.name], entrant.with_controls
        )
        return self.folder / "cells" / key

    def tests(self, entrants: Sequence[_Entrant]) -> list[_Cell]:
        cells = []
        for entrant in entrants:
            for test in self._grid.tests:
                place, make = self._place(entrant, test), functools.partial(_test, entrant, test)
                is_done = (place / RUNS_FILE).is_file()
                cells.append(_Cell(f"{entrant.shown} on {test.name}", place, is_done, make))
        return cells

    def results(self, test: GridTest, entrants: Sequence[_Entrant]) -> Results:
        parts = []
        for entrant in entrants:
            name, place = entrant.method.name, self._place(entrant, test)
            try:
                part = read_results(place)
            except InputError as error:
                cause = str(error).partition("; ")[0]
                raise InputError(f"{cause}; delete {place}, and it is made again") from None
            # An agent among the baselines is no further seed of any variant.
            if any(entrant.method is each for each in self._grid.baselines):
                part = replace(part, about={name: replace(part.about[name], recipe="")})
            names = {old: entrant.shown + old.removeprefix(name) for old in part.methods}
            notes = tuple(note.replace(name, entrant.shown, 1) for note in part.notes)
            keys = {subject("method", name): subject("method", entrant.shown)}
            fingerprints = {keys.get(key, key): each for key, each in part.fingerprints.items()}
            parts.append(renamed(replace(part, notes=notes, fingerprints=fingerprints), names))
        return load_results(parts)

    def rows(self, entrants: Sequence[_Entrant]) -> list[tuple[str, dict[str, str], str]]:
        """Each variant's first method, its levels, and the folders of its trainings."""
        firsts = entrants[:: len(self._grid.seeds)]
        return [
            (first.shown, variant.levels, f"trainings/{self._stems[variant.name]}-seed*")
            for first, variant in zip(firsts, self._grid.variants, strict=False)
        ]

    def tuned_rows(self) -> list[tuple[str, str, int, float, float, str]]:
        rows = []
        for shown, _, problems, budget, file in self._tunings.values():
            found = _read_tuning(file)
            scores = found["default_score"], found["score"]
            rows.append((shown, _spelt(problems), budget, *scores, found["method"]))
        return rows


def _spelt(problems: ProblemSet) -> str:
    return spell_problems(describe_problems(problems, TRAINING_INSTANCES), but=TRAINING_INSTANCES)


def _read_tuning(file: Path) -> dict[str, Any]:
    with read_json(file, _TUNING_KIND, FORMAT) as table:
        check_shape(table, {"method": str, "score": float, "default_score": float})
        parse_optimizer(table["method"])  # so that a stored name reaches nothing else
        return table


def _try_out(variant: Variant) -> None:
    """A variant that cannot even start should not wait for hours of others."""
    from metaopt.training.learner import open_learner
    from metaopt.training.preflight import require_room_to_learn

    with located(variant.name), open_learner(variant.config, require_room=require_room_to_learn):
        pass
