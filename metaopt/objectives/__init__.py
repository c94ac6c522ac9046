"""Benchmark functions, users' functions and problem sets."""
