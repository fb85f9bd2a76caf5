"""What each command but `run` does, and how a command reaches its warehouse."""
