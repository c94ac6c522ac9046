"""Score every built-in method on BBOB, and rewrite bbob-d10.csv beside this file."""

from pathlib import Path

import metaopt

results = metaopt.compare(metaopt.methods(), "bbob:f1-24:i1-5:d10", budget=20_000, runs=5)
ranked = sorted(results.scores().items(), key=lambda pair: pair[1])
table = "method,score\n" + "".join(f"{method},{score:.2f}\n" for method, score in ranked)
Path(__file__).with_name("bbob-d10.csv").write_text(table)
print(table)
