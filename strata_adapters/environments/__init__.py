"""Environments: a project's models beside production's, their difference from it, and their promotion."""
