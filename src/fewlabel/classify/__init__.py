"""The classifier's methods and metrics."""
