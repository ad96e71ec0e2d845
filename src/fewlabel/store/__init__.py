"""Saving, loading, importing and exporting a model folder."""
