"""Measures speed and memory, and prints the figures behind docs/results/performance.md.

Name sections to run only those. Exits with status 1 if a figure misses its target.
Two peers are measured only if they are given, since they need a place of their own:

    python -m venv evosax-env && evosax-env/bin/pip install evosax==0.3.2
    git clone https://github.com/GMC-DRL/RL-DAS
    python benchmarks/speed.py --evosax evosax-env/bin/python --rl-das RL-DAS
"""

import argparse
import os
import sys

SECTIONS = (
    "evaluation", "de", "l-shade", "cma-es", "training", "function", "evosax", "rl-das", "workers",
    "growth", "memory", "start", "compile", "profile",
)  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=" ".join(SECTIONS))
    parser.add_argument("--dims", type=int, nargs="+", choices=(10, 40), default=(10, 40))
    parser.add_argument("--rounds", type=int, default=5, help="of each row but training [5]")
    parser.add_argument("--training-steps", type=int, help="to shorten the training rows")
    parser.add_argument("--evosax", metavar="PYTHON", help="of an environment that has evosax")
    parser.add_argument("--rl-das", metavar="FOLDER", help="a clone of the original RL-DAS")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    chosen = options.sections or SECTIONS

    # Libraries read these when they are imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    import speed_kernels
    import speed_outside
    import speed_peers
    import speed_scaling
    from speed_timing import describe_machine, print_table

    print(describe_machine())
    tables = (
        speed_peers.table(chosen, options.dims, options.rounds, options.training_steps),
        speed_outside.table(chosen, options.rounds, options.evosax, options.rl_das),
        speed_scaling.table(chosen, options.dims, options.rounds, options.training_steps),
        speed_kernels.vector_table(chosen),
        speed_kernels.profile_table(chosen, options.dims),
    )
    misses = sum(print_table(table) for table in tables)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
