"""The built-in optimizers, by name."""

from metaopt.optimizers.base import Optimizer
from metaopt.optimizers.cma.optimizer import BIPOPCMAES, CMAES, IPOPCMAES
from metaopt.optimizers.de import DE
from metaopt.optimizers.l_shade import LShade
from metaopt.optimizers.pso import PSO
from metaopt.optimizers.random_search import RandomSearch

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "random-search": RandomSearch,
    "de": DE,
    "pso": PSO,
    "l-shade": LShade,
    "cma-es": CMAES,
    "ipop-cma-es": IPOPCMAES,
    "bipop-cma-es": BIPOPCMAES,
}
