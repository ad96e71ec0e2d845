"""Training a Darknet YOLO network."""
