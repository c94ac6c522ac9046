"""A search's config: a training config, the search's own settings, and a [space] table."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from metaopt.agents.catalogue import AgentKind, find_agent
from metaopt.agents.settings import AgentSettings, DQNSettings, PPOSettings
from metaopt.errors import InputError, choose, fold, unknown
from metaopt.references import reference_to, resolve
from metaopt.settings import Settings, setting
from metaopt.storage.config import CONFIG_FILE, FORMAT, Config, RunSettings, make_config
from metaopt.storage.files import PathLike, write_whole
from metaopt.toml_files import read_toml
from metaopt.training.tuning.space import Space, Values, read_ranges, repaired

METHODS = ("pbt", "pb2", "random")
_USUAL_ROUNDS, _MOST_ROUNDS = 10, 100_000
# Episodes start afresh in each round, which must be long enough for them to end.
_STEPS_PER_ENV, _STEPS_PER_OTHER_ENV = {"portfolio": 100, "rl-das": 200}, 500
_USUAL_SPACES: dict[type, dict[str, str]] = {
    PPOSettings: {
        "learning_rate": "log:1e-4:1e-2",
        "entropy": "log:1e-4:3e-2",
        "clip": "linear:0.1:0.5",
        "gae_lambda": "linear:0.8:1",
    },
    DQNSettings: {
        "learning_rate": "log:1e-4:5e-3",
        "epsilon_end": "log:0.01:0.2",
        "target_interval": "log:20:500",
    },
}


@dataclass(frozen=True)
class SearchSettings(Settings):
    members: int = setting(4, "agents in the population; may exceed the workers", 2, 1_000)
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
    method: str
    search: SearchSettings
    space: Space
    base: Config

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
        """The base config, for a learner that starts no workers."""
        run = dataclasses.replace(self.base.run, workers=1, ray=None)
        return dataclasses.replace(self.base, run=run)

    def own_table(self) -> dict[str, Any]:
        """What it has beyond `base`."""
        own = {k: v for k, v in dataclasses.asdict(self.search).items() if v is not None}
        space = {name: str(each) for name, each in self.space.ranges.items()}
        return {"method": self.method} | own | {"space": space}

    def table(self) -> dict[str, Any]:
        left_out = {"validations", *self.space.ranges}
        return self.own_table() | {k: v for k, v in self.base.table().items() if k not in left_out}

    def save(self, folder: Path) -> None:
        write_whole(folder / CONFIG_FILE, tomli_w.dumps({"format": FORMAT} | self.table()))


def _by_proper_name(table: Mapping[str, Any]) -> dict[str, Any]:
    names = {fold(key).replace("-", "_"): value for key, value in table.items()}
    if len(names) < len(table):
        twice = max(map(fold, table), key=list(map(fold, table)).count)
        raise InputError(f"{twice} is given twice")
    return {name: value for name, value in names.items() if value is not None}


def _usual_space(kind: type[AgentSettings], taken: set[str]) -> dict[str, str]:
    for parent, space in _USUAL_SPACES.items():
        if issubclass(kind, parent):
            return {name: each for name, each in space.items() if name not in taken}
    raise InputError("this agent has no usual search space; give one as space")


def _build(
    method: str, flags: dict[str, Any], from_file: dict[str, Any], file: PathLike | None
) -> SearchConfig:
    if "validations" in flags:
        raise InputError("validations does not apply: members are validated after every interval")
    own_names = ["method", "agent", "space", *SearchSettings.names()]
    own = {key: value for key, value in (from_file | flags).items() if key in own_names}
    own.pop("method", None)  # one file may serve several methods
    kind = find_agent(own.pop("agent", "ppo"))
    known = [*own_names, *RunSettings.names(), *kind.settings.names()]
    for key in (key for key in from_file | flags if key not in known):
        raise unknown(f"setting for tuning {kind.name}", key, known)
    flags, from_file = (
        {key: value for key, value in table.items() if key not in own_names}
        for table in (flags, from_file)
    )

    if "space" not in own:
        fixed = make_config(kind.name, flags, file, from_file).learning
        own["space"] = _usual_space(kind.settings, {*flags, *from_file, *fixed.overruled()})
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
    if steps > _MOST_ROUNDS * interval:
        raise InputError(f"interval ({interval:,}) would make over {_MOST_ROUNDS:,} rounds")
    if "envs" not in {*flags, *from_file, *ranges}:
        most = max(1, interval // _STEPS_PER_ENV.get(base.run.env, _STEPS_PER_OTHER_ENV))
        learning = dataclasses.replace(base.learning, envs=min(base.learning.envs, most))
        base = dataclasses.replace(base, learning=learning)
    space = Space(ranges, base.learning, repair)
    space.check()
    return SearchConfig(method, dataclasses.replace(search, interval=interval), space, base)


def _given(settings: Mapping[str, Any], file: PathLike | None) -> list[dict[str, Any]]:
    from_file = {} if file is None else read_toml(Path(file), FORMAT)
    return [_by_proper_name(settings), _by_proper_name(from_file)]


def agent_of(name: str | None, file: PathLike | None) -> AgentKind:
    """The agent that is named, or else that of the config file."""
    return find_agent(name or _given({}, file)[1].get("agent") or "ppo")


def make_search_config(
    method: str, settings: Mapping[str, Any], file: PathLike | None = None
) -> SearchConfig:
    """`settings` override the file, which overrides the defaults."""
    flags, from_file = _given(settings, file)
    return _build(choose("tuning method", method, METHODS), flags, from_file, file)


def stored_search_config(
    table: Mapping[str, Any], read_base: Callable[[dict[str, Any]], Config]
) -> SearchConfig:
    """From `own_table` joined with the base's settings."""
    rest = dict(table)
    method, ranges = choose("tuning method", rest.pop("method"), METHODS), rest.pop("space")
    search = SearchSettings(**{key: rest.pop(key) for key in SearchSettings.names() if key in rest})
    base = read_base(rest)
    space = Space(read_ranges(ranges, type(base.learning)), base.learning, resolve(search.repair))
    return SearchConfig(method, search, space, base)
