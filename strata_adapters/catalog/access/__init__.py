"""Who may see and do what, and how objects are found, described and queried as that caller."""
