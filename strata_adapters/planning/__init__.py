"""Every rule on skipping, staleness and cost, as functions from values to values."""
