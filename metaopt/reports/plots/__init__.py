"""Plots. Each draws on a matplotlib Axes that the caller supplies."""

from metaopt.reports.plots.curves import plot_descent, plot_ecdf, plot_log_error

__all__ = ["plot_descent", "plot_ecdf", "plot_log_error"]
