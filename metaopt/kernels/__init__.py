"""Compile settings, vector maths and random streams."""
