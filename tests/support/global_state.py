"""A program that imports metaopt, uses it, and prints as JSON what each step changed.

Other libraries add warning filters and environment variables when they are first imported. Those
that metaopt uses are therefore imported before the step that needs them.
"""

import faulthandler
import gc
import importlib
import json
import locale
import logging
import multiprocessing
import os
import random
import signal
import sys
import warnings

import gymnasium
import numpy as np

# torch's optimizers import torch._dynamo.
LIBRARIES = (
    "optuna",
    "matplotlib",
    "numba",
    "scipy.stats",
    "tensorboardX",
    "threadpoolctl",
    "torch._dynamo",
)

read_by = []


class WatchedArguments(list):
    def _note(self):
        read_by.append(sys._getframe(2).f_globals["__name__"])

    def __getitem__(self, index):
        self._note()
        return super().__getitem__(index)

    def __iter__(self):
        self._note()
        return super().__iter__()


def snapshot():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    state = {
        "random": random.getstate(),
        "numpy.random": repr(np.random.get_state()),  # noqa: NPY002
        "numpy's settings": (np.geterr(), np.get_printoptions()),
        "os.environ": dict(os.environ),
        "working folder": os.getcwd(),  # noqa: PTH109
        "sys.path": [*sys.path],
        "streams and hooks": (sys.stdout, sys.stderr, sys.excepthook, warnings.showwarning),
        "interpreter": (sys.getrecursionlimit(), gc.isenabled(), faulthandler.is_enabled()),
        "locale": locale.setlocale(locale.LC_ALL),
        "warnings": [*warnings.filters],
        "logging": {
            each.name: (each.level, [*each.handlers])
            for each in loggers
            if getattr(each, "level", 0) or getattr(each, "handlers", ())
        },
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "start method": multiprocessing.get_start_method(allow_none=True),
        "gymnasium.registry": sorted(gymnasium.registry),
    }
    if torch := sys.modules.get("torch"):
        state["torch's generator"] = torch.get_rng_state().tolist()
        state["torch's settings"] = (
            torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled(),
            torch.are_deterministic_algorithms_enabled(),
        )  # fmt: skip
    if matplotlib := sys.modules.get("matplotlib"):
        state["matplotlib"] = dict(dict.items(matplotlib.rcParams))  # without picking a backend
    if threadpoolctl := sys.modules.get("threadpoolctl"):
        state["threads"] = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    return state


def changes(step):
    before = snapshot()
    step()
    after = snapshot()
    return [key for key in before if before[key] != after[key]]


def import_the_rest():
    for name in metaopt.__all__:
        getattr(metaopt, name)


def use():
    small = {"problems": "bbob:f1:d2", "budget": 100, "steps": 40, "validation_episodes": 1}
    agent = metaopt.train("ppo", "agent", validations=1, **small)
    metaopt.compare([agent, "de"], "bbob:f1:i1:d2", 100, controls=False, workers=2, out="results")
    metaopt.minimize(lambda x: x @ x, [(-1, 1)] * 2, budget=100, seed=None)
    gymnasium.make_vec("metaopt/Portfolio-v0", 2, problems="bbob:f1:d2").reset()


sys.argv = WatchedArguments(["program", "--not-an-option"])
found = {"import": changes(lambda: importlib.import_module("metaopt"))}
metaopt = sys.modules["metaopt"]
found["heavy libraries loaded"] = sorted({"matplotlib", "numba", "torch"} & sys.modules.keys())
for library in LIBRARIES:
    importlib.import_module(library)
sys.modules["torch"].set_num_threads(3)
found |= {"the public names": changes(import_the_rest), "use": changes(use)}
print(json.dumps(found | {"sys.argv read by": sorted(set(read_by))}))
