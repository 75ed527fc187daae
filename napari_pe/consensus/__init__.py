"""Votes, K-of-M fusion, lesions and metrics."""
