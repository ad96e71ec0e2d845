"""What is probably wrong with a dataset."""
