"""Copying a model into another module of the same architecture, and checking the result."""
