"""Decoding an image, and fitting it to a network."""
