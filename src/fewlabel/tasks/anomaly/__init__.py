"""Anomaly detection from good images alone."""
