"""Settings that come from a stored file, and not from the user. Reading them imports nothing."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from metaopt.agents.catalogue import AGENTS, find_agent
from metaopt.errors import InputError, fold
from metaopt.references import is_reference, not_imported, require_all_loaded, require_loaded
from metaopt.storage.config import MACHINE_SETTINGS, Config, RunSettings, unset
from metaopt.storage.journal import digest

_NAMING_CODE = ("agent", "actions", "features", "reward", "repair", "baselines", "methods")
# The last two are paths. The problems count in their resolved form instead.
_OUTSIDE_THE_RECIPE = ("seed", "device", "problems", "cec_data")


def _texts(value: Any) -> list[str]:
    """All that a setting can be read as: one name, or several."""
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    if not isinstance(value, str):
        return []
    return [text.strip() for text in (*value.split(","), value)]


def require_code_loaded(table: Mapping[str, Any], source: object) -> None:
    """Refuse the settings stored in `source` if running them would import anything."""
    settings = [(fold(key), value) for key, value in table.items()]
    names = _texts([value for key, value in settings if key in _NAMING_CODE])
    require_all_loaded(filter(is_reference, names), source)
    for key, value in settings:
        if key == "problems":
            from metaopt.objectives.set_text import require_problems_loaded  # Numba is slow

            for text in [value] if isinstance(value, str) else _texts(value):
                require_problems_loaded(text, source)
        elif key == "env" and isinstance(value, str):
            module, colon, _ = value.partition(":")  # Gymnasium imports the module of module:id
            if colon and module not in sys.modules:
                raise not_imported(value, module, source)


def stored_config(table: Mapping[str, Any], source: object) -> Config:
    """The config that `Config.table` wrote.

    No preset applies. A missing setting was unset, or had no effect, or did not exist when the
    table was written. Of the code that it names, only the agent has to be loaded.
    """
    settings, later = dict(table), "which this release lacks; a later one may have written it"
    if is_reference(agent := settings.pop("agent")):
        require_loaded(agent, source)
    elif agent not in AGENTS:
        raise InputError(f"{source} is of the agent {agent!r}, {later}")
    kind = find_agent(agent)
    settings = unset(RunSettings, kind.settings) | settings
    run = {key: settings.pop(key) for key in RunSettings.names() if key in settings}
    run |= dict.fromkeys(MACHINE_SETTINGS)  # no file may choose a cluster to connect to
    for key in settings.keys() - kind.settings.names():
        raise InputError(f"{source} has the setting {key!r}, {later}")
    try:
        return Config(kind.name, RunSettings(**run), kind.settings(**settings))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def recipe_of(training: Mapping[str, Any]) -> str:
    """What trainings share if they differ only in their seed. `training` is as results hold it."""
    config = training["config"]
    with contextlib.suppress(InputError):  # a user's agent need not be imported
        config = stored_config(config, "the results").table()  # with settings added since
    settings = {key: value for key, value in config.items() if key not in _OUTSIDE_THE_RECIPE}
    problems = training["trained_on"] or config.get("problems")
    return digest([settings, problems, training.get("kept_as")])
