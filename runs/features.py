"""A feature set for runs/ablation.toml."""


class ClockOnly:
    """The agent sees how much of the budget is used, so it can learn a schedule and no more."""

    names = ("budget-used",)

    def observe(self, run) -> list[float]:
        return [2 * run.used / run.budget - 1]
