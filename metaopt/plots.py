"""The report's plots. Each draws on a matplotlib Axes of yours."""

from metaopt.reports.plots import *  # noqa: F403
from metaopt.reports.plots import __all__ as __all__
