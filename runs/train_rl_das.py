"""Train RL-DAS, then test it on unseen instances beside the optimizers of its pool."""

import argparse
from pathlib import Path

import metaopt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("agent", nargs="?", choices=["ppo", "dqn"], default="ppo")
parser.add_argument("--out", type=Path, default=Path("runs/out/rl-das"))
parser.add_argument(
    "--config", help="runs/rl-das-ppo.toml and -dqn.toml hold the authors' settings"
)
parser.add_argument("--steps", type=int)
options = parser.parse_args()

try:
    agent = metaopt.train(
        options.agent, options.out, config=options.config, env="rl-das", steps=options.steps
    )
except metaopt.InputError as error:
    parser.exit(2, f"{error}\n")
line_up = [agent, "nl-shade-rsp", "madde", "jde21"]
results = metaopt.compare(
    line_up, "cec2021:f2:i1-30:d10", 200_000, runs=1, out=agent / "comparison"
)
print(results.scores())
