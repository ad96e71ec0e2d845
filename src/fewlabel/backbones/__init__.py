"""Pretrained networks behind one interface, and their cached features."""
