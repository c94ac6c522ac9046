"""The portfolio: each period goes to one of a list of optimizers, its members."""
