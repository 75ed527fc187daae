"""The paper's comparisons, on rows that tuning never saw."""
