"""Deep Q-learning (Mnih et al., 2015), double (arXiv:1509.06461) and dueling (arXiv:1511.06581)."""
