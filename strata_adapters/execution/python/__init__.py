"""Runs the code of a Python model in a process of its own, and carries rows to it and back."""
