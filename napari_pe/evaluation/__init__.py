"""Scoring a model, or another tool's masks, on a labelled cohort."""
