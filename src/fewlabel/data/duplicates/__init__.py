"""Finding copies of a picture, edited or not, and frames of one burst."""
