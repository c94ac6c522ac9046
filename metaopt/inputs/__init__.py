"""What users type: errors, limits, settings, text files and `module:attribute` names."""
