"""ERL-Re² on `parameter` against each of its halves, at equal steps, on test instances."""

from every_agent import BBOB, SEEDS, compared, options, seed_scores, trained

from metaopt.agents.checkpoint import periodic_file
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import t_interval

# Alone, evolution also plays the RL policy's episodes, and so affords a larger population.
VARIANTS = {
    "erl-re2": {},
    "rl-alone": {"evolution": False},
    "evolution-alone": {"rl": False, "population_size": 14, "large_mutation_probability": 0.1},
}


def main() -> None:
    out = options(__doc__).parse_args().out / "parameter"
    folders = [
        trained("erl-re2", out / f"{name}-{seed}", env="parameter", seed=seed, **settings)
        for name, settings in VARIANTS.items()
        for seed in SEEDS
    ]
    untrained = [out / f"rl-alone-{seed}" / periodic_file(0) for seed in SEEDS]
    results = compared([*folders, *untrained], out / "halves", controls=False, **BBOB)
    aligned = AlignedResults.of(results)
    full, rl, evolution, start = names = aligned.with_role("agent")
    for name in names:
        print(
            f"{aligned.groups[name].members[0]} and the other seeds: {seed_scores(aligned, name)}"
        )
    for method, rival in (rl, start), (full, rl), (full, evolution):
        gain, low, high = t_interval(aligned.gains(method, rival), aligned.sampling)
        print(f"{method} gains {gain:.2f} over {rival} (95% interval {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
