"""How children do against their parents during training, under the authors' column names."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from metaopt.agents.erl.evolution import Birth

FILE, EPISODES = "population.csv", 5
_COLUMNS = (
    "cros_parent1_fit", "cros_parent2_fit", "cros_child_fit", "cros_child1_fit", "cros_child2_fit",
    "mut_parent_fit", "mut_child_fit",
)  # fmt: skip


def operator_statistics(
    births: Sequence[Birth], mean_return: Callable[[Tensor], float]
) -> dict[str, float]:
    """Mean returns over one generation's births; NaN where there was none of the kind."""
    found: dict[str, list[float]] = {column: [] for column in _COLUMNS}
    for birth in births:
        parents, children = ([mean_return(each.head) for each in side] for side in birth)
        if len(parents) == 1:
            returns = {"mut_parent_fit": parents[0], "mut_child_fit": children[0]}
        else:
            returns = {"cros_parent1_fit": parents[0], "cros_parent2_fit": parents[1]}
            returns["cros_child_fit"] = float(np.mean(children))
            if len(children) == 2:
                returns |= {"cros_child1_fit": children[0], "cros_child2_fit": children[1]}
        for column, value in returns.items():
            found[column].append(value)
    return {column: float(np.mean(each)) if each else math.nan for column, each in found.items()}
