"""A search's config: a training config, the search's own settings, and a [space] table."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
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
    make_config,
)
from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError, by_proper_name, choose, fold, located
from metaopt.inputs.limits import MAX_MEMBERS, MAX_ROUNDS
from metaopt.inputs.references import reference_to, resolve
from metaopt.inputs.settings import Settings, convert, setting
from metaopt.inputs.text_files import PathLike, at_key, checked_table, given_path, read_toml
from metaopt.training.tuning.space import Space, Values, read_ranges, repaired

STRATEGIES = ("pbt", "pb2", "random")
_USUAL_ROUNDS = 10
# Episodes start afresh in each round, which must be long enough for them to end.
_STEPS_PER_ENV, _STEPS_PER_OTHER_ENV = {"portfolio": 100, "rl-das": 200}, 500


@dataclass(frozen=True)
class SearchSettings(Settings):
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
class SearchConfig:
    strategy: str
    search: SearchSettings
    space: Space
    base: Config

    def __post_init__(self) -> None:
        if self.uses_rays_gpus and (device := self.base.run.device) not in ("cuda", "cuda:0"):
            raise InputError(f"Ray picks each member's GPU, so device must be cuda, not {device}")

    @property
    def uses_rays_gpus(self) -> bool:
        return self.base.run.ray is not None and self.base.run.device.startswith("cuda")

    @property
    def rounds(self) -> int:
        return -(-self.base.run.steps // (self.search.interval or 1))

    def goal(self, number: int) -> int:
        """A member's steps by the end of this round."""
        return min(number * (self.search.interval or 1), self.base.run.steps)

    def of_member(self, values: Values) -> Config:
        learning = dataclasses.replace(self.base.learning, **values)
        return dataclasses.replace(self.base, learning=learning)

    def alone(self) -> Config:
        """The base config, for a learner that starts no workers, on a node that may lack a GPU."""
        device = "cpu" if self.uses_rays_gpus else self.base.run.device
        run = dataclasses.replace(self.base.run, workers=1, ray=None, device=device)
        return dataclasses.replace(self.base, run=run)

    def own_table(self) -> dict[str, Any]:
        """What it has beyond `base`."""
        own = {k: v for k, v in dataclasses.asdict(self.search).items() if v is not None}
        space = {name: str(each) for name, each in self.space.ranges.items()}
        return {"strategy": self.strategy} | own | {"space": space}

    def table(self) -> dict[str, Any]:
        left_out = {"validations", *self.space.ranges}
        return self.own_table() | {k: v for k, v in self.base.table().items() if k not in left_out}

    def save(self, folder: Path) -> None:
        write_whole(folder / CONFIG_FILE, tomli_w.dumps({"format": FORMAT} | self.table()))


_OWN_NAMES = ("strategy", "agent", "space", *SearchSettings.names())


def _proper_names(kind: AgentKind, table: Mapping[str, Any]) -> dict[str, Any]:
    names = [*_OWN_NAMES, *RunSettings.names(), *kind.settings.names()]
    found = by_proper_name(f"setting for tuning {kind.name}", table, names)
    return {name: value for name, value in found.items() if value is not None}


def _check_setting(kind: AgentKind, flags: Mapping[str, Any], key: str, value: Any) -> str:
    (name,) = _proper_names(kind, {key: value})
    if name not in _OWN_NAMES:
        return check_setting(kind, name, value, flags)
    rules = {field.name: field for field in dataclasses.fields(SearchSettings)}
    if name in rules and name not in flags:
        convert(rules[name], value)
    if name == "space" and name not in flags:
        read_ranges(value, kind.settings)
    return name


def _read_file(kind: AgentKind, file: PathLike, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Each setting and each range is checked alone, so that an error can name its line."""
    table = read_toml(path := given_path("config", file), FORMAT)
    space = _entry(table, "space")
    for name in space if isinstance(space, dict) and "space" not in flags else ():
        with located(path), at_key(path, f"space.{name}"):
            read_ranges({name: space[name]}, kind.settings)
    return checked_table(path, table, partial(_check_setting, kind, flags))


def _entry(table: Mapping[str, Any], name: str) -> Any:
    """For a table whose keys are not yet spelt properly."""
    return next((value for key, value in table.items() if fold(key) == name), None)


def _build(
    strategy: str,
    kind: AgentKind,
    flags: dict[str, Any],
    from_file: dict[str, Any],
    file: PathLike | None,
) -> SearchConfig:
    if "validations" in flags:
        raise InputError("validations does not apply: members are validated after every interval")
    # A file's strategy is passed over, so that one file may serve several.
    own_keys = ("space", *SearchSettings.names())
    own = {key: value for key, value in (from_file | flags).items() if key in own_keys}
    flags, from_file = (
        {key: value for key, value in table.items() if key not in _OWN_NAMES}
        for table in (flags, from_file)
    )

    if "space" not in own:
        fixed = make_config(kind.name, flags, file, from_file).learning
        if not (default := kind.settings.default_space):
            raise InputError("this agent has no usual search space; give one as space")
        taken = {*flags, *from_file, *fixed.overruled()}
        own["space"] = {name: each for name, each in default.items() if name not in taken}
    ranges = read_ranges(own.pop("space"), kind.settings)
    for name in ranges.keys() & flags.keys():
        raise InputError(f"{name} is given a value, and is in the search space too")
    if "repair" in own:
        own["repair"] = reference_to(own["repair"])
    search = SearchSettings(**own)
    if not callable(repair := resolve(search.repair)) and repair is not None:
        raise InputError(f"repair must be a function, and {search.repair} is none")

    # The defaults may depend on a tuned value: a small batch gets few environments.
    lowest = {name: min(each.points) for name, each in ranges.items()}
    if "kl_penalty" in ranges:  # at 0 it would overrule kl_target
        lowest["kl_penalty"] = max(ranges["kl_penalty"].points)
    try:
        base = make_config(kind.name, flags | lowest, file, from_file)
    except InputError:
        if repair is None:
            raise
        others = dataclasses.asdict(make_config(kind.name, flags, file, from_file).learning)
        base = make_config(kind.name, flags | repaired(lowest, others, repair), file, from_file)

    steps = base.run.steps
    interval = search.interval or -(-steps // _USUAL_ROUNDS)
    if steps > MAX_ROUNDS * interval:
        raise InputError(f"interval ({interval:,}) would make over {MAX_ROUNDS:,} rounds")
    if "envs" not in {*flags, *from_file, *ranges}:
        most = max(1, interval // _STEPS_PER_ENV.get(base.run.env, _STEPS_PER_OTHER_ENV))
        learning = dataclasses.replace(base.learning, envs=min(base.learning.envs, most))
        base = dataclasses.replace(base, learning=learning)
    space = Space(ranges, base.learning, repair)
    space.check()
    return SearchConfig(strategy, dataclasses.replace(search, interval=interval), space, base)


def agent_of(name: Any, file: PathLike | None) -> AgentKind:
    """The agent that is named, or else that of the config file."""
    if name or file is None:
        return find_agent(name or "ppo")
    table = read_toml(path := given_path("config", file), FORMAT)
    with located(path), at_key(path, "agent"):
        return find_agent(_entry(table, "agent") or "ppo")


def make_search_config(
    strategy: str, settings: Mapping[str, Any], file: PathLike | None = None
) -> SearchConfig:
    """`settings` override the file, which overrides the defaults."""
    strategy = choose("tuning strategy", strategy, STRATEGIES)
    kind = agent_of(_entry(settings, "agent"), file)
    flags = _proper_names(kind, settings)
    from_file = {} if file is None else _read_file(kind, file, flags)
    return _build(strategy, kind, flags, from_file, file)


def stored_search_config(
    table: Mapping[str, Any], read_base: Callable[[dict[str, Any]], Config]
) -> SearchConfig:
    """From `own_table` joined with the base's settings."""
    rest = dict(table)
    strategy = choose("tuning strategy", rest.pop("strategy"), STRATEGIES)
    ranges = rest.pop("space")
    search = SearchSettings(**{key: rest.pop(key) for key in SearchSettings.names() if key in rest})
    base = read_base(rest)
    space = Space(read_ranges(ranges, type(base.learning)), base.learning, resolve(search.repair))
    return SearchConfig(strategy, search, space, base)
