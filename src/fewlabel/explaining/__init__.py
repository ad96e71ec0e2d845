"""Where a model looked in an image, and which training images are nearest to it."""
