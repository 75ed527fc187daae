"""The stacked tabular ensemble: from a study's findings to a score and its SHAP values."""
