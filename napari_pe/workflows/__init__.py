"""Whole jobs. These are the Python API."""
