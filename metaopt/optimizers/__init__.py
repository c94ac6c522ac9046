"""Optimizers ask and are told, and never see the objective.

Shared parts: `base` (the contract), `parameters`, `population`, `operators` (DE's) and `adaptive`
(the base of the SHADE family). Then one file per algorithm: citation, parameters, kernels, class.
To add one, copy the nearest (`de.py` or `l_shade.py`) and give it a line in `catalogue.py`.
"""
