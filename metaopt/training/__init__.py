"""Training and tuning. Begin with start.py.

A `Task` gives environments and validation, a `Learner` puts an agent on a task, and the trainer and
the tuner drive learners and write the folder.
"""
