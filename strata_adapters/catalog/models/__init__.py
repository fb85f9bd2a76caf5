"""A project's models on a lake: its tables as inputs, and its snapshots as their state."""
