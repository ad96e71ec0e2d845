"""A class for each pixel, from mask files or from drawn shapes."""
