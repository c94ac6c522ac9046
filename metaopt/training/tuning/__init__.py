"""Population-based training: PBT, PB2, and random search as their control.

This module holds a tuning's config, and loads no torch: a training config, the settings of the
tuning itself, and a [space] table. tuner.py plays the rounds.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from metaopt.agents.catalogue import AgentKind, find_agent
from metaopt.agents.config import (
    CONFIG_FILE,
    FORMAT,
    Config,
    RunSettings,
    check_setting,
    checked_config,
    combine_settings,
    read_config,
    stored_config,
)
from metaopt.agents.recipes import find_recipe
from metaopt.agents.settings import AgentSettings
from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError, by_proper_name, choose, fold, located
from metaopt.inputs.limits import MAX_MEMBERS, MAX_ROUNDS
from metaopt.inputs.references import reference_to, resolve
from metaopt.inputs.settings import Settings, convert, setting
from metaopt.inputs.text_files import PathLike, at_key, given_path
from metaopt.training.tuning.space import Range, Repair, SearchSpace, Values, read_ranges, repaired

STRATEGIES = ("pbt", "pb2", "random")
_DEFAULT_ROUNDS = 10
# Episodes start afresh in each round, which must be long enough for them to end.
_STEPS_PER_OTHER_ENV = 500
_STEPS_PER_ENV = {
    "metaopt/Portfolio-v0": 100, "metaopt/Portfolio-v1": 100,
    "metaopt/RLDAS-v0": 200, "metaopt/RLDAS-v1": 30,
    "metaopt/Operator-v1": 60, "metaopt/Parameter-v1": 60, "metaopt/Mixed-v1": 60,
}  # fmt: skip


@dataclass(frozen=True)
class TuningSettings(Settings):
    members: int = setting(4, "agents in the population; may exceed the workers", 2, MAX_MEMBERS)
    interval: int | None = setting(None, "a member's steps in a round [a tenth of steps]", 1)
    burn_in: int = setting(0, "a member's steps before it can be replaced")
    cooldown: int = setting(1, "rounds before a member can be replaced again", 1)
    quantile: float = setting(0.25, "the share that is replaced, and that is copied", high=0.5)
    resample_probability: float = setting(
        0.25, "how often PBT draws a value afresh instead of perturbing it", high=1
    )
    fitness: str = setting("validation", "what ranks members", choices=("validation", "duels"))
    repair: str | None = setting(None, "module:attribute of a function that mends new values")


@dataclass(frozen=True)
class TuningConfig:
    strategy: str
    tuning: TuningSettings
    space: SearchSpace
    base: Config  # what all members share

    def __post_init__(self) -> None:
        if self.rounds > MAX_ROUNDS:
            raise InputError(
                f"interval ({self.tuning.interval:,}) would make over {MAX_ROUNDS:,} rounds"
            )
        if self.uses_rays_gpus and (device := self.base.run.device) not in ("cuda", "cuda:0"):
            raise InputError(f"Ray picks each member's GPU, so device must be cuda, not {device}")

    @property
    def uses_rays_gpus(self) -> bool:
        return self.base.run.ray is not None and self.base.run.device.startswith("cuda")

    @property
    def rounds(self) -> int:
        return -(-self.base.run.steps // (self.tuning.interval or 1))

    def goal(self, number: int) -> int:
        """A member's steps by the end of this round."""
        return min(number * (self.tuning.interval or 1), self.base.run.steps)

    def of_member(self, values: Values) -> Config:
        learning = replace(self.base.learning, **values)
        return replace(self.base, learning=learning)

    def alone(self) -> Config:
        """The base config, for a learner that starts no workers, on a node that may lack a GPU."""
        device = "cpu" if self.uses_rays_gpus else self.base.run.device
        run = replace(self.base.run, workers=1, ray=None, device=device)
        return replace(self.base, run=run)

    def tuning_table(self) -> dict[str, Any]:
        """What it has beyond `base`."""
        settings = {k: v for k, v in asdict(self.tuning).items() if v is not None}
        space = {name: str(each) for name, each in self.space.ranges.items()}
        return {"strategy": self.strategy} | settings | {"space": space}

    def table(self) -> dict[str, Any]:
        left_out = {"validations", *self.space.ranges}
        shared = {key: value for key, value in self.base.table().items() if key not in left_out}
        return self.tuning_table() | shared

    def save(self, folder: Path) -> None:
        write_whole(folder / CONFIG_FILE, tomli_w.dumps({"format": FORMAT} | self.table()))


_TUNING_NAMES = ("strategy", "agent", "space", *TuningSettings.names())


def make_tuning_config(
    strategy: str, settings: Mapping[str, Any], file: PathLike | None = None
) -> TuningConfig:
    """`settings` override the file, which overrides the defaults."""
    strategy = choose("tuning strategy", strategy, STRATEGIES)
    agent = agent_of(_entry(settings, "agent"), file)
    flags = _by_proper_name(agent, settings)
    from_file = {} if file is None else _read_file(agent, given_path("config", file), flags)
    if "validations" in flags:
        raise InputError("validations does not apply: members are validated after every interval")
    given = from_file | flags  # a file's strategy is passed over, so that it may serve several
    flags, from_file = (
        {key: value for key, value in table.items() if key not in _TUNING_NAMES}
        for table in (flags, from_file)
    )

    def base_with(values: Values) -> Config:
        return combine_settings(agent, flags | values, from_file, find_recipe(given.get("agent")))

    if "space" not in given:
        given["space"] = _default_space(base_with({}).learning, fixed=given)
    ranges = read_ranges(given["space"], agent.settings)
    for name in ranges.keys() & flags.keys():
        raise InputError(f"{name} is given a value, and is in the search space too")
    if "repair" in given:
        given["repair"] = reference_to(given["repair"])
    tuning = TuningSettings(**{key: given[key] for key in TuningSettings.names() if key in given})
    if not callable(repair := resolve(tuning.repair)) and repair is not None:
        raise InputError(f"repair must be a function, and {tuning.repair} is none")

    base = _lowest_corner(base_with, ranges, repair)
    interval = tuning.interval or -(-base.run.steps // _DEFAULT_ROUNDS)
    if "envs" not in {*given, *ranges}:
        most = max(1, interval // _STEPS_PER_ENV.get(base.run.env_id, _STEPS_PER_OTHER_ENV))
        base = replace(base, learning=replace(base.learning, envs=min(base.learning.envs, most)))
    space = SearchSpace(ranges, base.learning, repair)
    space.check()
    return TuningConfig(strategy, replace(tuning, interval=interval), space, base)


def stored_tuning_config(table: Mapping[str, Any], source: object, **machine: Any) -> TuningConfig:
    """From a journal's table, which holds `tuning_table` and every setting of the base."""
    rest = dict(table)
    strategy = choose("tuning strategy", rest.pop("strategy"), STRATEGIES)
    tuning = TuningSettings(**{key: rest.pop(key) for key in TuningSettings.names() if key in rest})
    ranges = rest.pop("space")
    base = stored_config(rest, source, **machine)
    ranges = read_ranges(ranges, type(base.learning))
    space = SearchSpace(ranges, base.learning, resolve(tuning.repair))
    return TuningConfig(strategy, tuning, space, base)


def agent_of(name: Any, file: PathLike | None) -> AgentKind:
    """The agent that is named, or else that of the config file."""
    if name or file is None:
        return find_agent(name or "ppo")
    table = read_config(path := given_path("config", file))
    with located(path), at_key(path, "agent"):
        return find_agent(_entry(table, "agent") or "ppo")


def _default_space(settings: AgentSettings, fixed: Collection[str]) -> dict[str, str]:
    if not settings.default_space:
        raise InputError("this agent has no usual search space; give one as space")
    left_out = {*fixed, *settings.overruled()}
    return {name: each for name, each in settings.default_space.items() if name not in left_out}


def _lowest_corner(
    base_with: Callable[[Values], Config], ranges: Mapping[str, Range], repair: Repair | None
) -> Config:
    """The base config. Its defaults may depend on a tuned value: a small batch gets few envs."""
    lowest = {name: min(each.points) for name, each in ranges.items()}
    if "kl_penalty" in ranges:  # at 0 it would overrule kl_target
        lowest["kl_penalty"] = max(ranges["kl_penalty"].points)
    try:
        return base_with(lowest)
    except InputError:
        if repair is None:
            raise
        return base_with(repaired(lowest, asdict(base_with({}).learning), repair))


def _read_file(agent: AgentKind, path: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting and each range is checked alone, so that an error can name its line."""
    rules = {field.name: field for field in fields(TuningSettings)}

    def check(key: str, value: Any) -> str:
        (name,) = _by_proper_name(agent, {key: value})
        if name not in _TUNING_NAMES:
            return check_setting(agent, name, value, flags)
        if name in rules and name not in flags:
            convert(rules[name], value)
        if name == "space" and name not in flags:
            read_ranges(value, agent.settings)
        return name

    table = read_config(path)
    if isinstance(space := _entry(table, "space"), dict) and "space" not in flags:
        for name in space:
            with located(path), at_key(path, f"space.{name}"):
                read_ranges({name: space[name]}, agent.settings)
    return checked_config(path, check)


def _by_proper_name(agent: AgentKind, table: Mapping[str, Any]) -> dict[str, Any]:
    names = [*_TUNING_NAMES, *RunSettings.names(), *agent.settings.names()]
    found = by_proper_name(f"setting for tuning {agent.name}", table, names)
    return {name: value for name, value in found.items() if value is not None}


def _entry(table: Mapping[str, Any], name: str) -> Any:
    """For a table whose keys are not yet spelt properly."""
    return next((value for key, value in table.items() if fold(key) == name), None)
