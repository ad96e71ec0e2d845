"""Reading labels from CSV files, workbooks and JSON lines."""
