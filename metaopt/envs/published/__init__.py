"""The environments of ten published agents: for each, its optimizer, actions and features."""
