"""The labeling loop in the browser."""
