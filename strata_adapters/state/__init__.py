"""Where receipts are kept, behind one interface for SQL warehouses and lakes."""
