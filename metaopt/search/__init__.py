"""One method on a user's function: `minimize`, and `AskTell` with its file."""
