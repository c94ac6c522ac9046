"""Train RL-DAS, then test it on unseen instances beside the optimizers of its pool."""

from command_line import command_line

import metaopt

with command_line(__doc__, out="runs/out/rl-das", agents=["ppo", "dqn"]) as options:
    agent = metaopt.train(env="rl-das", **options)
line_up = [agent, "nl-shade-rsp", "madde", "jde21"]
results = metaopt.compare(line_up, "cec2021:i1-3:d10", 200_000, runs=1, out=agent / "comparison")
print(metaopt.summary(results))
