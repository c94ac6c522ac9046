"""The report's plots. Each draws on a matplotlib Axes of yours."""

from metaopt.reports.behaviour import (
    plot_action_shares,
    plot_embedding,
    plot_population,
    plot_training,
)
from metaopt.reports.performance import (
    plot_critical_difference,
    plot_descent,
    plot_ecdf,
    plot_final_errors,
    plot_log_error,
    plot_rating_over_time,
    plot_ratings,
    plot_runtimes,
)

__all__ = [
    "plot_action_shares",
    "plot_critical_difference",
    "plot_descent",
    "plot_ecdf",
    "plot_embedding",
    "plot_final_errors",
    "plot_log_error",
    "plot_population",
    "plot_rating_over_time",
    "plot_ratings",
    "plot_runtimes",
    "plot_training",
]
