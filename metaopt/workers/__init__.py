"""Spreads independent jobs over cores."""
