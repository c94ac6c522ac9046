"""The built-in optimizers, by name."""

from metaopt.optimizers.base import Optimizer
from metaopt.optimizers.cma.optimizer import BIPOPCMAES, CMAES, IPOPCMAES
from metaopt.optimizers.de import DE
from metaopt.optimizers.jade import Jade
from metaopt.optimizers.jde21 import JDE21
from metaopt.optimizers.jso import JSO
from metaopt.optimizers.l_shade import LShade
from metaopt.optimizers.l_srtde import LSrtde
from metaopt.optimizers.madde import MadDE
from metaopt.optimizers.nl_shade_lbc import NLShadeLBC
from metaopt.optimizers.nl_shade_rsp import NLShadeRSP
from metaopt.optimizers.pso import PSO
from metaopt.optimizers.random_search import RandomSearch
from metaopt.optimizers.shade import Shade

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "random-search": RandomSearch,
    "de": DE,
    "pso": PSO,
    "jade": Jade,
    "shade": Shade,
    "l-shade": LShade,
    "jso": JSO,
    "nl-shade-rsp": NLShadeRSP,
    "nl-shade-lbc": NLShadeLBC,
    "l-srtde": LSrtde,
    "madde": MadDE,
    "jde21": JDE21,
    "cma-es": CMAES,
    "ipop-cma-es": IPOPCMAES,
    "bipop-cma-es": BIPOPCMAES,
}
