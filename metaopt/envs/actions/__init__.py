"""What an agent can do at each step."""
