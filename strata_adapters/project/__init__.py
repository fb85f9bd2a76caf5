"""Declarations and settings, made into a graph."""
