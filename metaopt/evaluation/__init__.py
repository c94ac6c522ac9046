"""The tester and its statistics."""
