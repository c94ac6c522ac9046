"""What an agent sees at each step."""
