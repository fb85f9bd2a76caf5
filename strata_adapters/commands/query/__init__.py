"""One read-only query, on any warehouse: its names resolved as in a model, and its rows streamed."""
