"""Few labels in, a small fast vision model out."""
