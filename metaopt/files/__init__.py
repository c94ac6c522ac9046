"""Whole writes, locks, format numbers and the journal. What a file means is known elsewhere."""
