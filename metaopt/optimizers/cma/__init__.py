"""Active CMA-ES with restarts, with pycma 4's default constants.

Equation numbers refer to Hansen, The CMA Evolution Strategy: A Tutorial, arXiv:1604.00772. Samples
come from the Cholesky factor of C instead of its symmetric root (Krause, Arbonès and Igel, NeurIPS
2016), which saves the eigendecomposition. It also differs from pycma in these ways:
- The starting point is evaluated, and each restart begins at a new uniform point.
- Values count as level when they differ by less than 1e-14 of their size.
- When a whole generation is undefined or behind a penalty, the search retreats to the best point.
- A search is stagnant after 100 + 100·D^1.5/λ generations without a new best or lowest median.
- The population grows at most nine times, and not beyond an eighth of the budget.
"""
