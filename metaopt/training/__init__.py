"""The trainer and its logging."""
