"""The dashboard: its data, and the page that `strata serve` and `strata report` share."""
