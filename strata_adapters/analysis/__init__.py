"""All that needs sqlglot: translation, volatility, edges and column lineage. It sees SQL, and no data."""
