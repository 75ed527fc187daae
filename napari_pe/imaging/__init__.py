"""Scans, their geometry, and reading and writing them. Only the readers need SimpleITK."""
