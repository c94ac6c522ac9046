"""Turns a name or a training folder into something that runs."""
