"""Telling what the folders and files of a dataset are for."""
