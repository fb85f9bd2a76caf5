"""How two tables of one model differ, and what reads the columns that do."""
