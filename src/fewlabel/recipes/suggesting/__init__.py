"""From a pool, and what is labeled already, to the images to label next."""
