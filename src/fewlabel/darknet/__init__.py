"""Darknet models: cfg text to layer specs to a torch module, and `.weights` in and out."""
