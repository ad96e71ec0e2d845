"""The ways to a detector."""
