"""Images and labels as users bring them, read into one streaming dataset. No torch."""
