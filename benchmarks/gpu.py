"""Prints training speed on a GPU beside the CPU's. `make gpu-check` runs it after the GPU tests.

Each agent has its default settings and one worker. Starting, compiling and validation are left out.
"""

import argparse
import sys
import time

import torch
from speed_timing import Table, print_table

from metaopt.agents.config import make_config
from metaopt.training.learner import open_learner

TRAININGS = {"default PPO": "ppo", "GLEET, with attention": "gleet", "ERL-Re²": "erl-re2"}
_WARM_UP = 3  # iterations


def steps_per_second(agent: str, device: str, seconds: float) -> float:
    with open_learner(make_config(agent, {"device": device, "workers": 1})) as learner:
        while "seconds/update" not in learner.agent.learn():
            pass  # ERL-Re² begins with random actions, and no updates
        for _ in range(_WARM_UP):
            learner.learn()
        before, began = learner.steps, time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds or learner.steps == before:
            learner.learn()  # its metrics wait for the device
        return (learner.steps - before) / spent


def table(device: str, seconds: float) -> Table:
    yield "Training", "Steps/s on the CPU", f"On {device}", "Ratio"
    for title, agent in TRAININGS.items():
        cpu, gpu = (steps_per_second(agent, each, seconds) for each in ("cpu", device))
        yield title, f"{cpu:,.0f}", f"{gpu:,.0f}", f"{gpu / cpu:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=15, help="of each training [15]")
    parser.add_argument("--check-only", action="store_true", help="only look for CUDA")
    options = parser.parse_args()
    if options.device.startswith("cuda"):
        if not torch.cuda.is_available():
            build = "finds no GPU" if torch.version.cuda else "is a build without it"
            sys.exit(f"CUDA is not available: torch {torch.__version__} {build}")
        print(f"{torch.cuda.get_device_name(options.device)}, torch {torch.__version__}")
    if not options.check_only:
        print_table(table(options.device, options.seconds))


if __name__ == "__main__":
    main()
