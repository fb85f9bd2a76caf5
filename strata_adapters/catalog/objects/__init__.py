"""What a lake holds, and how it is named and stored. Nothing here needs the Index."""
