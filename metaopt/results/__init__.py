"""The results' arrays and files, other tools' formats, and statistics."""
