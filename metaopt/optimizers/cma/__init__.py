"""Active CMA-ES with restarts, with pycma 4's default constants.

Equation numbers refer to Hansen, The CMA Evolution Strategy: A Tutorial, arXiv:1604.00772. Samples
come from the Cholesky factor of C instead of its symmetric root (Krause, Arbonès and Igel, NeurIPS
2016), which saves the eigendecomposition.
"""
