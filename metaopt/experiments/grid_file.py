"""An experiment's TOML file, read into its variants, baselines and test sets. Nothing is run."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from metaopt.agents.config import MACHINE_SETTINGS, Config, make_config, require_code_loaded
from metaopt.envs.episodes import Budgets
from metaopt.experiments.configure import DEFAULT_TRIALS, checked_trials, tuning_space
from metaopt.inputs.errors import (
    InputError,
    brief,
    by_proper_name,
    choose,
    fold,
    is_name,
    located,
    true_or_false,
    whole_number,
)
from metaopt.inputs.limits import MAX_CELLS, MAX_SEED
from metaopt.inputs.text_files import at_key, checked_table, given_path, read_toml
from metaopt.objectives.parsing import problems_text, read_set
from metaopt.optimizers.catalogue import split_methods
from metaopt.solvers.lookup import find_methods
from metaopt.solvers.method import Method
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.training.tuning import agent_of

FORMAT = 1
_KEYS = ("base", "vary", "seeds", "baselines", "tuned", "trials", "tests", "runs", "controls")
_TEST_KEYS = ("problems", "budget", "runs", "cec_data")
_UNSET = "default"  # a level that leaves its setting out
_NO_ACTION = ConstantActions(())  # stands in for an agent that has yet to train

Table = dict[str, Any]


class Variant(NamedTuple):
    name: str
    levels: dict[str, str]  # of each factor
    config: Config  # with any seed


class GridTest(NamedTuple):
    name: str
    problems: str
    runs: RunList


@dataclass(frozen=True)
class Grid:
    variants: list[Variant]  # the base comes first
    seeds: list[int]
    baselines: list[Method]
    tuned: list[str]
    trials: int
    tests: list[GridTest]
    has_controls: bool


def read_grid(path: Path, may_import: bool = True) -> Grid:
    """Checks all that can be checked before an agent has trained."""
    given = checked_table(path, read_toml(path, FORMAT), lambda key, _: choose("key", key, _KEYS))

    @contextlib.contextmanager
    def at(key: str) -> Iterator[None]:
        with located(path), at_key(path, "".join(key.split())):
            yield

    if not may_import:
        for key, text in _texts_in(given):
            module = text if key == "problems" else re.sub(r"[^\s,]*?(\w+)\.py:", r"\1:", text)
            require_code_loaded({key: module}, path)
    with at("base"):
        base = _settings("base", given.get("base", {}))
    factors = {}
    for name, levels in _table(f"{path}: vary", given.get("vary", {})).items():
        with at(f"vary.{name}"):
            factors[name] = _levels(name, levels, base)
    with at("seeds"):
        seeds = _seeds(given.get("seeds", 3))
    with located(path):
        if (count := len(seeds) * math.prod(map(len, factors.values()))) > MAX_CELLS:
            raise InputError(
                f"that makes {count:,} trainings; an experiment may have {MAX_CELLS:,}"
            )
        variants = [*_variants(base, factors)]
    with at("baselines"):
        names = split_methods(given.get("baselines", []))
        baselines = find_methods(names) if names else []
    with at("tuned"):
        run = variants[0].config.run
        problems, budget = (
            read_set(str(run.problems), run.cec_data),
            usual_budget(variants[0].config),
        )
        tuned = [
            tuning_space(each, problems, budget)[0].name
            for each in split_methods(given.get("tuned", []))
        ]
    with at("trials"):
        trials = checked_trials(given.get("trials", DEFAULT_TRIALS))
    with at("controls"):
        has_controls = true_or_false("controls", given.get("controls", True))
    tests = []
    for name, test in _table(f"{path}: tests", given.get("tests", {})).items():
        with at(f"tests.{name}"), located(f"the test {name}"):
            tests.append(_test_set(name, test, given.get("runs", 3), variants))
            tests[-1].runs.check([*baselines, *(find_methods(tuned) if tuned else ())])
    if not tests:
        raise InputError(f'{path} names no test set; add [tests] with a line such as main = "bbob"')
    return Grid(variants, seeds, baselines, tuned, trials, tests, has_controls)


def usual_budget(config: Config) -> int:
    """Of its training; where that varies, of the middle dimension and the middle draw."""
    run = config.run
    dims = read_set(str(run.problems), run.cec_data).dims
    return Budgets(run.budget, run.budget_per_dim, run.work_limit).at(0.5, dims[len(dims) // 2])


def _texts_in(given: object, keys: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """Each text, with each setting that it may be a value of."""
    if isinstance(given, dict):
        for key, value in given.items():
            yield from _texts_in(value, [*keys[-1:], fold(key)])
    elif isinstance(given, list):
        yield from (pair for each in given for pair in _texts_in(each, keys))
    elif isinstance(given, str) and "config" in keys and fold(given) != _UNSET:
        yield from _texts_in(read_toml(given_path("config", given), FORMAT))
    elif isinstance(given, str):
        yield from (({"tests": "problems", "tuned": "methods"}.get(k, k), given) for k in keys)


def _table(name: str, given: object) -> Table:
    if not isinstance(given, dict):
        raise InputError(f"{name} must be a table, not {brief(given)}")
    if odd := [key for key in given if not is_name(key)]:
        raise InputError(f"{name} has the name {odd[0]!r}, which is empty or has stray spaces")
    if len({*map(fold, given)}) < len(given):
        raise InputError(f"{name} has two names that differ only in their spelling")
    return given


def _settings(name: str, given: object) -> Table:
    table = {fold(key).replace("-", "_"): value for key, value in _table(name, given).items()}
    if "seed" in table:
        raise InputError("seed is not a setting here; list the seeds at the top, as seeds = [0, 1]")
    if key := next((key for key in MACHINE_SETTINGS if key in table), None):
        raise InputError(f"{key} changes no result; give it to the command instead")
    return table


def _levels(factor: str, given: object, base: Table) -> dict[str, Table]:
    """The settings of each level, by its name. The base's level comes first."""
    if isinstance(given, dict):
        named = _table(factor, given)
    elif isinstance(given, list):
        (key,) = _settings(factor, {factor: None})
        # The base's own value is a level, whether or not it is listed.
        others = [
            each for each in given if key not in base or fold(str(each)) != fold(str(base[key]))
        ]
        values = [base[key], *others] if key in base else others
        names = [*map(_short_name, values)]
        names = names if len({*map(fold, names)}) == len(names) else [*map(str, values)]
        if len(named := dict(zip(names, values, strict=True))) < len(values):
            raise InputError(f"{factor} lists a value twice")
    else:
        raise InputError(
            f"{factor} must be a list of values or a table of them, not {brief(given)}"
        )
    if not named:
        raise InputError(f"{factor} lists no value")
    return {
        name: _settings(name, value if isinstance(value, dict) else {factor: value})
        for name, value in named.items()
    }


def _short_name(value: object) -> str:
    if isinstance(value, dict):
        raise InputError("give tables of settings a name each, as in small = { hidden = [16] }")
    text = ",".join(map(str, value)) if isinstance(value, list) else " ".join(str(value).split())
    text = re.sub(r"^[^+]*\.py:(?=\w+$)|^[^+]*/(?=[^/]+\.toml$)", "", text).removesuffix(".toml")
    return text.lower() if isinstance(value, bool) else text or "none"


def _seeds(given: object) -> list[int]:
    """A list of them, or their number."""
    if not isinstance(given, list):
        return [*range(whole_number("seeds", given, 1, MAX_CELLS))]
    seeds = [whole_number("a seed", each, 0, MAX_SEED) for each in given]
    if not seeds or len({*seeds}) < len(seeds):
        raise InputError(f"seeds must list one or more different seeds, not {brief(given)}")
    return sorted(seeds)


def _variants(base: Table, factors: dict[str, dict[str, Table]]) -> Iterator[Variant]:
    keys = [{key for level in levels.values() for key in level} for levels in factors.values()]
    for first, second in itertools.combinations(keys, 2):
        if shared := first & second:
            raise InputError(f"two factors set {min(shared)}")
    for picked in itertools.product(*factors.values()):
        levels, settings = dict(zip(factors, picked, strict=True)), dict(base)
        for factor, level in levels.items():
            settings |= factors[factor][level]
        name = " ".join(map("=".join, levels.items()))
        settings = {key: value for key, value in settings.items() if fold(str(value)) != _UNSET}
        with located(name or "base"):
            file = settings.pop("config", None)
            agent = settings.pop("agent", None) or agent_of(None, file).name
            config = make_config(agent, settings | {"workers": 1, "ray": None}, file)
            if not config.run.is_ours:
                raise InputError(f"an agent for {config.run.env} cannot minimise a function")
            read_set(str(config.run.problems), config.run.cec_data)
        yield Variant(name or config.agent.rpartition(":")[2], levels, config)


def _test_set(name: str, given: object, runs: Any, variants: Sequence[Variant]) -> GridTest:
    table: Table = given if isinstance(given, dict) else {"problems": given}
    table = {"runs": runs} | by_proper_name("key", table, _TEST_KEYS)
    if "problems" not in table:
        raise InputError("it needs problems")
    base = variants[0].config.run
    if (budget := table.get("budget", base.budget)) is None:
        raise InputError("it needs a budget, since that of the training depends on the dimension")
    problems = read_set(table["problems"], table.get("cec_data", base.cec_data))
    listed = RunList(problems, budget, table["runs"])
    for variant in variants:
        run = variant.config.run
        with located(variant.name):
            listed.check([PolicyMethod(variant.name, run.env_id, run.action_options, _NO_ACTION)])
    return GridTest(name, problems_text(table["problems"]), listed)
