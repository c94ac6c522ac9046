"""The results of comparisons: their arrays and files, other tools' formats, and statistics."""
