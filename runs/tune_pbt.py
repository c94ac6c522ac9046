"""Tune PPO with PBT on the portfolio environment, then test the best member on unseen instances."""

from command_line import command_line

import metaopt

with command_line(__doc__, out="runs/out/pbt") as options:
    agent = metaopt.tune("pbt", **options)
line_up = [agent, "l-shade", "ipop-cma-es"]
results = metaopt.compare(line_up, "bbob:f1-24:i1-5:d10", 20_000, runs=1, out=agent / "comparison")
print(metaopt.summary(results))
