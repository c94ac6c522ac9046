"""One method on a user's function: `minimize`, `AskTell`, and the adapters to SciPy and Optuna.

`search` holds the settings. A `schedule` composes each batch, from a method's run (`stage`), checks
for `noise` and `fillers`. `result` follows the values. The `log` keeps them, for a `replay`.
"""
