"""Comparisons and leagues: plan, run, save, report."""
