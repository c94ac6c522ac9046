"""ERL-Re² on Ant with the authors' settings, for 60 CPU-minutes, beside the curve in their paper.

It needs the mujoco extra. Ant-v4 stands in for their Ant-v2, which Gymnasium has dropped.
"""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
from every_agent import options

from metaopt.training.logs import METRICS_FILE, VALIDATION_FILE, read_table

SECONDS, SPACING = 3_600, 25_000
# Read off Figure 4 of arXiv:2210.17375 to about ±100, at each multiple of the spacing.
PAPER = (550, 600, 850, 1_150, 1_550, 2_150)
CONFIG = Path(__file__).parents[1] / "runs/erl-re2-ant.toml"
FLAGS = "--env Ant-v4 --validations 40 --validation-episodes 10 --test-episodes 2 --workers 1"


def main() -> None:
    folder = options(__doc__).parse_args().out / "ant"
    if not folder.exists():
        command = [sys.executable, "-m", "metaopt", "train", "erl-re2", *FLAGS.split()]
        subprocess.run(
            [*command, "--config", CONFIG, "--out", folder],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS)),
            check=False,  # the limit ends it
        )
    logs = {"best_return": METRICS_FILE, "return": VALIDATION_FILE}
    print(f"frames, the paper, {', '.join(logs)}")
    for mark, theirs in enumerate(PAPER, 1):
        ours = [
            np.mean(
                [r[key] for r in read_table(folder / file) if round(r["steps"] / SPACING) == mark]
            )
            for key, file in logs.items()
        ]
        print(f"{mark * SPACING:,}, {theirs}, {ours[0]:.0f}, {ours[1]:.0f}")


if __name__ == "__main__":
    main()
