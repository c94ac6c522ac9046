"""What users type and name: errors, limits, settings, text files and their code."""
