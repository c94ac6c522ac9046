"""Configs, checkpoints and results on disk."""
