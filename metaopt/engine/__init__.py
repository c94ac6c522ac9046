"""Runs a batch: evaluates, charges the budget and records the best so far."""
