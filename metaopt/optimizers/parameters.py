"""Parameters that several algorithms have, so that each is named and bounded alike in all.

Each takes the algorithm's default, and may override the help or the range, as `setting` does.
"""

from functools import partial
from typing import Any

from metaopt.inputs.limits import MAX_POPULATION
from metaopt.inputs.settings import setting


def population(default: int | None, rule: str = "", low: int = 4) -> Any:
    """Where the default is None, `rule` tells users what `population_size` then takes."""
    text = "members at the start" + f"; auto is {rule}" * bool(rule)
    return setting(default, text, low, MAX_POPULATION)


def memory(default: int | None, rule: str = "", low: int = 1) -> Any:
    text = "slots in the memory of F and CR" + f"; auto is {rule}" * bool(rule)
    return setting(default, text, low, MAX_POPULATION)


final_population = partial(setting, help="members at the end", low=4, high=MAX_POPULATION)
pbest = partial(setting, help="the share of members that count as the best", high=1)
archive = partial(setting, help="places in the archive for each member", high=10)
initial_f = partial(setting, help="the mean of F at the start", high=1)
initial_cr = partial(setting, help="the mean of CR at the start", high=1)
