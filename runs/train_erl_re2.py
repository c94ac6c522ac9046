"""Train ERL-Re² on the parameter environment, then test it on unseen instances.

With --config runs/erl-re2-hopper.toml and the like, it trains on that MuJoCo task instead.
"""

from command_line import command_line

import metaopt

with command_line(__doc__, out="runs/out/erl-re2") as options:
    agent = metaopt.train("erl-re2", **options)
if "problems" in metaopt.load_policy(agent).config:
    line_up, test = [agent, "de", "l-shade"], "bbob:f1-24:i1-5:d10"
    print(metaopt.summary(metaopt.compare(line_up, test, 20_000, runs=1, out=agent / "comparison")))
else:
    print(f"The returns are in {agent / 'validation.csv'}")
