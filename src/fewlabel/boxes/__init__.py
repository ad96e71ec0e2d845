"""The `Detections` type, overlap and suppression, in NumPy alone."""
