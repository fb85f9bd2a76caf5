"""Carries out plans: stages a model's rows, checks them and publishes them."""
