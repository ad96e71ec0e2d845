"""The detectors' networks, losses and metrics."""
