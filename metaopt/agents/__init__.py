"""The agents: a folder for each learning rule, and what the rules share.

A rule knows only spaces and arrays. Its __init__.py holds its defaults and loads no torch, and a
line in catalogue.py registers it. config.py and checkpoint.py store what it was trained with.
"""
