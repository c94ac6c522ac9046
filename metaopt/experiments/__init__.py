"""`compare`, `league` and `resume`. Each makes a plan, runs it, saves the results and reports."""
