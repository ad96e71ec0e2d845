"""The ways to a classifier."""
