"""Plots, tables and the page, from results alone. Nothing here runs a method."""
