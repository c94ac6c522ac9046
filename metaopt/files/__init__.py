"""Whole writes, locks, format numbers and the journal. It knows no format's contents."""
