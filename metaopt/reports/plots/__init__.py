"""Plots. Each draws on a matplotlib Axes that the caller supplies."""

from metaopt.reports.plots.behaviour import (
    plot_action_shares,
    plot_embedding,
    plot_population,
    plot_training,
)
from metaopt.reports.plots.curves import plot_descent, plot_ecdf, plot_log_error
from metaopt.reports.plots.finals import plot_critical_difference, plot_final_errors
from metaopt.reports.plots.ratings import plot_rating_over_time, plot_ratings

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
    "plot_training",
]
