"""Population-based optimizers. They ask and are told, and never see the objective."""
