"""A training's config: one flat table, with the same keys in Python, TOML and flags.

`make_config` reads what a user gives. `stored_config` reads what a checkpoint, a journal or results
hold: it takes no default that may have changed since, and imports none of the code that is named.
"""

import contextlib
import math
import os
import sys
import types
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from metaopt.agents.catalogue import AGENTS, AgentKind, AgentLike, find_agent
from metaopt.agents.recipes import Recipe, find_recipe
from metaopt.agents.settings import AgentSettings, fitted_to_steps
from metaopt.envs.registry import (
    ACTION_OPTIONS,
    ENVIRONMENTS,
    find_entry,
    find_gymnasium_id,
    is_ours,
    names_version,
)
from metaopt.files.folders import write_whole
from metaopt.files.journal import digest
from metaopt.inputs.errors import InputError, by_proper_name, fold, located, whole_number
from metaopt.inputs.limits import MAX_RUNS, MAX_SEED, checked_workers
from metaopt.inputs.references import (
    is_reference,
    not_imported,
    reference_to,
    require_all_loaded,
    require_loaded,
    resolve,
)
from metaopt.inputs.settings import Settings, convert, setting
from metaopt.inputs.text_files import (
    PathLike,
    checked_table,
    given_path,
    read_toml,
    toml_with_format,
)

FORMAT = 1
CONFIG_FILE = "config.toml"

MACHINE_SETTINGS = ("workers", "ray")  # results do not depend on them, and they are not stored

_USER_PARTS = ("actions", "features")
_NOT_FOR_GYMNASIUM = (
    "env_version", "problems", "budget", "budget_per_dim", "work_limit", "reward", "cec_data",
    "baselines", "best_by", *_USER_PARTS, *ACTION_OPTIONS,
)  # fmt: skip
_BUDGETS = {"budget", "budget_per_dim"}  # either replaces the other
# Every config.toml that a training or a tuning wrote has these. One written by hand hardly does.
_ALWAYS_WRITTEN = {
    "env", "steps", "seed", "validation_episodes", "device", "network", "hidden", "activation",
    "critic_sees_error",
}  # fmt: skip

_NAMING_CODE = (
    "agent",
    *_USER_PARTS,
    "reward",
    "repair",
    "baselines",
    "methods",
    "pool",
    "network",
)
# The last two are paths. The problems count in their resolved form instead.
_OUTSIDE_THE_RECIPE = ("seed", "device", "problems", "cec_data")


@dataclass(frozen=True)
class RunSettings(Settings):
    """What a training needs whatever its agent: the task, its length, validation, the machine."""

    env: str = setting("portfolio", f"{', '.join(ENVIRONMENTS)}, or any Gymnasium id")
    env_version: int | None = setting(None, "an older version of one of metaopt's environments")
    problems: str | None = setting(
        None, "SUITE[:fLIST][:iLIST][:dLIST], a TOML file or module:attribute"
    )
    budget: int | None = setting(None, "evaluations per episode", 1)
    budget_per_dim: tuple[int, ...] | None = setting(
        None, "evaluations per dimension instead; two numbers are a log-uniform range", 1
    )
    work_limit: int | None = setting(
        None, "ends that range where evaluations times dimensions would pass this", 1
    )
    reward: str | None = setting(None, "a name from `metaopt list`, or module:attribute")
    actions: str | None = setting(None, "your own action set, as module:attribute")
    features: str | None = setting(None, "your own features, as module:attribute")
    period: int | None = setting(None, "evaluations between decisions", 1)
    optimizer: str | None = setting(
        None, "what is steered, as in de:population=30 (operator, parameter, mixed, members)"
    )
    pool: tuple[str, ...] | None = setting(
        None, "the optimizers to choose from, as in jso,jade:pbest=0.2 (portfolio, rl-das)"
    )
    env_population: int | None = setting(None, "members, in a published agent's environment", 1)
    cec_data: str | None = setting(None, "the folder of official CEC files, for instance 0")
    steps: int = setting(200_000, "environment steps to train for", 1)
    seed: int = setting(0, "of the networks, the actions and the episodes", high=MAX_SEED)
    validations: int = setting(10, "how often to validate after the start", 1)
    validation_episodes: int = setting(20, "episodes in each validation", 1, MAX_RUNS)
    baselines: tuple[str, ...] | None = setting(
        None, "methods to validate beside the agent, as in de:f=0.7,cr=0.3,l-shade"
    )
    best_by: str | None = setting(
        None, "what picks the best checkpoint; the score unless set", choices=("score", "descent")
    )
    device: str = setting("cpu", "where the networks learn: cpu, cuda, cuda:1, mps")
    workers: int | None = setting(
        None, "processes; results do not depend on it [the usable cores]", -math.inf
    )
    ray: str | None = setting(None, "spread the work with Ray: local, or a cluster's address")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers is not None:
            checked_workers(self.workers)
        if self.is_ours:
            find_entry(self.env, self.env_version or 0)
        for key in ("reward", "optimizer", "pool", "device"):
            object.__setattr__(self, key, _one_spelling(getattr(self, key)))

    @property
    def is_ours(self) -> bool:
        """Whether the environment is one of metaopt's."""
        return self.env in ENVIRONMENTS

    @property
    def env_id(self) -> str:
        """With its version. Version 0 is stored as none, as it was before there were others."""
        return find_entry(self.env, self.env_version or 0).id if self.is_ours else self.env

    @property
    def action_options(self) -> dict[str, Any]:
        options = {option: getattr(self, key) for key, option in ACTION_OPTIONS.items()}
        options |= {key: resolve(getattr(self, key)) for key in _USER_PARTS}  # objects can travel
        if self.pool:
            from metaopt.optimizers.catalogue import imported_methods  # loads Numba

            options["pool"] = imported_methods(self.pool)
        defaults = find_entry(self.env_id).options if self.is_ours and not self.actions else {}
        return {**defaults} | {key: value for key, value in options.items() if value is not None}


@dataclass(frozen=True)
class Config:
    agent: str
    run: RunSettings
    learning: AgentSettings

    def table(self) -> dict[str, Any]:
        """Every setting that has a value and an effect, so that no default matters afterwards."""
        settings = {"agent": self.agent} | asdict(self.run) | asdict(self.learning)
        left_out = {*MACHINE_SETTINGS, *self.learning.overruled()}
        return {
            k: value for k, value in settings.items() if value is not None and k not in left_out
        }

    def save(self, folder: Path) -> None:
        write_whole(folder / CONFIG_FILE, tomli_w.dumps({"format": FORMAT} | self.table()))


def make_config(
    agent: AgentLike, settings: Mapping[str, Any], file: PathLike | None = None
) -> Config:
    """`settings` override the file, which overrides the preset and the general defaults."""
    kind = find_agent(agent)
    flags, from_file = _by_proper_name(kind, settings), {}
    if file is not None:
        path = given_path("config", file)
        check = partial(check_setting, kind, overridden=flags)
        from_file = checked_config(path, check)
        from_file.pop("agent", None)
    return combine_settings(kind, flags, from_file, find_recipe(agent))


def read_config(path: Path) -> dict[str, Any]:
    return read_toml(path, FORMAT)


def checked_config(path: Path, check: Callable[[str, Any], str]) -> dict[str, Any]:
    """A user's file under the proper names, with its `format` if it states one."""
    table, stated = toml_with_format(path, FORMAT)
    return checked_table(path, table, check) | ({"format": stated} if stated else {})


def combine_settings(
    agent: AgentKind, flags: Mapping[str, Any], from_file: Mapping[str, Any], recipe: Recipe | None
) -> Config:
    """The config for two tables of properly spelt settings, of which the first wins."""
    replaced = {"format", *([*_BUDGETS, "work_limit"] if _BUDGETS & flags.keys() else ())}
    given = storable({k: value for k, value in from_file.items() if k not in replaced} | {**flags})
    given |= _environment(flags, from_file, recipe.env if recipe else agent.settings.default_env)
    given, env = {key: value for key, value in given.items() if value is not None}, given["env"]
    table = _defaults(agent, given, recipe, from_file.keys() >= _ALWAYS_WRITTEN) | given
    run = RunSettings(**{key: table.pop(key) for key in RunSettings.names() if key in table})
    if recipe and run.env_id != recipe.env:
        raise InputError(f"this recipe is for {recipe.env}; for {run.env_id}, train {recipe.agent}")
    learning = agent.settings(**table)
    for key, reason in learning.overruled().items():
        if key in flags or (key in given and reason not in flags):
            raise InputError(f"{key} does not apply with this value of {reason}")
    if learning.network == "rl-das" and run.env == "rl-das" and run.env_version:
        raise InputError("the rl-das network reads the paper's observations; set env_version to 0")
    misplaced = [key for key in _NOT_FOR_GYMNASIUM if key in given]
    misplaced += ["critic_sees_error"] if learning.critic_sees_error else []
    if misplaced and not run.is_ours:
        raise InputError(f"{misplaced[0]} applies only to metaopt's environments, not to {env}")
    return Config(agent.name, run, learning)


def check_setting(agent: AgentKind, key: str, value: Any, overridden: Collection[str] = ()) -> str:
    """Check one setting of a file alone, so that an error can name its line. Returns its name."""
    rules = {field.name: field for field in (*fields(RunSettings), *fields(agent.settings))}
    name = next(iter(_by_proper_name(agent, {key: value})), "agent")
    if name not in ("agent", *overridden):
        if name != "env":
            convert(rules[name], value)
        elif not is_ours(value):
            find_gymnasium_id(value)
    return name


def stored_config(
    table: Mapping[str, Any], source: object, workers: int | None = None, ray: str | None = None
) -> Config:
    """The config that `Config.table` wrote.

    No preset applies. A missing setting was unset, or had no effect, or did not exist when the
    table was written. Of the code that it names, only the agent and the network have to be loaded.
    """
    settings, later = dict(table), "which this release lacks; a later one may have written it"
    if is_reference(agent := settings.pop("agent")):
        require_loaded(agent, source)
    elif agent not in AGENTS:
        raise InputError(f"{source} is of the agent {agent!r}, {later}")
    if is_reference(settings.get("network")):
        require_loaded(settings["network"], source)
    kind = find_agent(agent)
    settings = _unset(RunSettings, kind.settings) | settings
    run = {key: settings.pop(key) for key in RunSettings.names() if key in settings}
    run |= {"workers": workers, "ray": ray}  # no file may choose a cluster to connect to
    for key in settings.keys() - kind.settings.names():
        raise InputError(f"{source} has the setting {key!r}, {later}")
    with located(source):
        return Config(kind.name, RunSettings(**run), kind.settings(**settings))


def recipe_of(training: Mapping[str, Any]) -> str:
    """What trainings share if they differ only in their seed. `training` is as results hold it."""
    config = training["config"]
    with contextlib.suppress(InputError):  # a user's agent need not be imported
        config = stored_config(config, "the results").table()  # with settings added since
    settings = {key: value for key, value in config.items() if key not in _OUTSIDE_THE_RECIPE}
    problems = training["trained_on"] or config.get("problems")
    return digest([settings, problems, training.get("kept_as")])


def require_code_loaded(table: Mapping[str, Any], source: object) -> None:
    """Refuse the settings stored in `source` if running them would import anything."""
    settings = [(fold(key), value) for key, value in table.items()]
    names = _texts([value for key, value in settings if key in _NAMING_CODE])
    require_all_loaded(filter(is_reference, names), source)
    for key, value in settings:
        if key == "problems":
            from metaopt.objectives.parsing import require_problems_loaded  # Numba is slow

            for text in [value] if isinstance(value, str) else _texts(value):
                require_problems_loaded(text, source)
        elif key == "env" and isinstance(value, str):
            module, colon, _ = value.partition(":")  # Gymnasium imports the module of module:id
            if colon and module not in sys.modules:
                raise not_imported(value, module, source)


def _one_spelling(name: Any) -> Any:
    if isinstance(name, tuple):
        return tuple(map(_one_spelling, name))
    return name if name is None or is_reference(name) or "#" in name else fold(name)


def _by_proper_name(agent: AgentKind, table: Mapping[str, Any]) -> dict[str, Any]:
    names = ["agent", *RunSettings.names(), *agent.settings.names()]
    found = by_proper_name(f"{agent.name} setting", table, names)
    named = str(found.pop("agent", agent.name))
    # A user's agent may take over the settings of the one that it extends.
    if not is_reference(agent.name) and fold(named) != agent.name:
        raise InputError(f"these settings are for another agent than {agent.name}: {named!r}")
    return {name: value for name, value in found.items() if value is not None}


def storable(given: dict[str, Any]) -> dict[str, Any]:
    """With the user's objects replaced by text. The imports are late since they load Numba."""
    for key in given.keys() & {*_USER_PARTS, "reward", "network"}:
        given[key] = _by_module(given[key])
    for key in given.keys() & {"baselines", "pool"}:
        from metaopt.optimizers.catalogue import split_methods

        given[key] = [*map(_by_module, split_methods(given[key]))]
    if not isinstance(given.get("problems", ""), str):
        from metaopt.objectives.parsing import problems_text

        given["problems"] = problems_text(given["problems"])
    return given


def _by_module(given: Any) -> Any:
    """An object or `file.py:attribute` as `module:attribute`, which any folder can look up."""
    is_text = isinstance(given, str | os.PathLike)
    return given if is_text and ".py:" not in str(given) else reference_to(given)


def _environment(
    flags: Mapping[str, Any], from_file: Mapping[str, Any], default: str
) -> dict[str, Any]:
    """The proper `env` and `env_version`. A file's version holds for the file's environment."""
    in_file = from_file.get("env", default)
    name, version = flags.get("env", in_file), flags.get("env_version")
    is_same = name == in_file or (
        is_ours(name) and is_ours(in_file) and find_entry(in_file).name == find_entry(name).name
    )
    if version is None and (is_same or "env" not in from_file):
        version = from_file.get("env_version")
    if not is_ours(name):
        return {"env": find_gymnasium_id(name), "env_version": version}
    if names_version(flags.get("env")):
        version = flags.get("env_version")
    elif version is None and is_same:
        # A file that states its format, or that a training wrote, keeps its meaning.
        is_stored = "format" in from_file or from_file.keys() >= _ALWAYS_WRITTEN
        name, version = in_file, 0 if is_stored and not names_version(in_file) else None
    entry = find_entry(name, None if version is None else whole_number("env_version", version))
    return {"env": entry.name, "env_version": entry.version or None}


def _defaults(
    agent: AgentKind, given: Mapping[str, Any], recipe: Recipe | None, is_complete: bool
) -> dict[str, Any]:
    """The environment's task and the agent's preset. A config that was stored takes no preset."""
    task: dict[str, Any] = {}
    if is_ours(env := given["env"]):
        entry = find_entry(env, given.get("env_version", 0))
        env = entry.name if entry is ENVIRONMENTS[entry.name] else f"{env}-v{entry.version}"
        task = {"problems": entry.problems, "reward": entry.reward, "validation_episodes": 240}
        task["budget"] = None if "budget_per_dim" in given else entry.budget
    if is_complete:
        return _unset(RunSettings, agent.settings) | task
    sizes = {key: given[key] for key in given.keys() & {"steps", "budget"}}
    given = {**given, **{key: getattr(RunSettings(**sizes), key) for key in sizes}}
    preset = agent.settings.preset(recipe.preset if recipe else env, given)
    return task | preset | fitted_to_steps(recipe.settings if recipe else {}, given)


def _unset(*kinds: type[Settings]) -> dict[str, Any]:
    """None for each setting that allows it: what a stored config means by leaving it out."""
    every = (field for kind in kinds for field in fields(kind))
    return {field.name: None for field in every if types.NoneType in typing.get_args(field.type)}


def _texts(value: Any) -> list[str]:
    """All that a setting can be read as: one name, or several."""
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    if not isinstance(value, str):
        return []
    return [text.strip() for text in (*value.split(","), value)]
