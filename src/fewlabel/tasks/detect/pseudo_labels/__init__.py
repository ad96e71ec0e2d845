"""From the detections of a teacher to the boxes that a student learns."""
