"""Inputs and models' own tables as they are now: their versions, their fingerprints, and what differs."""
